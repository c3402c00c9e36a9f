#include "collector/profile/pauses_read.h"

#include "collector/profile/collective.h"
#include "collector/profile/numbering.h"

enum {
    MOST_PAUSES = 16,
    MOST_ENTRIES = 256, /* in either of a pause's lists */
};

static bool read_candidates(struct profile *profile, struct pause *pause, struct fields list)
{
    pause->candidates.count = 0;
    while (fields_left(&list) && pause->candidates.count < MOST_ENTRIES) {
        struct candidate_site candidate = {.name = field_string(profile, &list)};

        candidate.graph_id = (uint32_t)field_number(&list);
        candidate.stack = field_stack(profile, &list);
        candidate.usual_ns = (double)field_number(&list);
        candidate.launches = (uint32_t)field_number(&list);
        candidate.has_started = field_number(&list);
        candidate.collective = collective_kind(profile, candidate.name);
        vec_push(&pause->candidates, candidate);
    }
    return !list.malformed;
}

static bool read_threads(const struct profile *profile, struct pause *pause, struct fields list)
{
    pause->threads.count = 0;
    while (fields_left(&list) && pause->threads.count < MOST_ENTRIES) {
        struct paused_thread thread = {.tid = (uint32_t)field_number(&list)};

        thread.flags = (uint32_t)field_number(&list);
        thread.name = field_string(profile, &list);
        thread.stack = field_stack(profile, &list);
        vec_push(&pause->threads, thread);
    }
    return !list.malformed;
}

static bool matters_less(const struct pause *a, const struct pause *b)
{
    return is_stuck(a) != is_stuck(b) ? is_stuck(b) : span_length(a->span) < span_length(b->span);
}

static void drop_least(struct pauses *pauses)
{
    struct pause *least = pauses->at;

    vec_each (pause, pauses)
        least = matters_less(pause, least) ? pause : least;
    pause_free(least);
    memmove(least, least + 1, (size_t)(pauses->at + --pauses->count - least) * sizeof *least);
}

/* The record that ends a pause may have been lost. */
static struct pause *pause_over(struct pauses *pauses, struct span span)
{
    struct pause *last = pauses->count ? &pauses->at[pauses->count - 1] : NULL;

    if (last && !has_ended(last) && span.start < last->span.end)
        return last;
    if (last)
        last->flags |= GPUTAP_PAUSE_HAS_ENDED;
    if (last && pauses->count == MOST_PAUSES)
        drop_least(pauses);
    vec_push(pauses, (struct pause){0});
    return &pauses->at[pauses->count - 1];
}

void pauses_read(struct profile *profile, struct fields *fields)
{
    const struct filter *filter = profile->filter;
    uint32_t process = field_process(profile, fields), device = (uint32_t)field_number(fields);
    uint64_t time_ns = field_number(fields), length_ns = field_number(fields);
    struct span span = {.end = (int64_t)MIN(time_ns, FARTHEST_NS)};

    span.start = span.end - (int64_t)MIN(length_ns, FARTHEST_NS);
    if (fields->malformed || !profile->processes.at[process].kept ||
        (filter->device.is_set && filter->device.value != device) ||
        !filter_share_of(filter, (uint64_t)MAX(span.start, 0),
                         (uint64_t)(span.end - MAX(span.start, 0))))
        return;

    span =
        (struct span){span.start + profile->reading.shift_ns, span.end + profile->reading.shift_ns};

    struct pause *pause = pause_over(&profile->processes.at[process].pauses, span);
    pause->process = process;
    pause->device = device;
    pause->span = span;
    pause->flags = (uint32_t)field_number(fields);

    uint32_t launches = (uint32_t)field_number(fields);
    struct fields candidates = field_bytes(fields), threads = field_bytes(fields);
    if (!has_ended(pause)) {
        pause->launches = launches;
        fields->malformed |= !read_candidates(profile, pause, candidates);
    }
    if (fields_left(&threads))
        fields->malformed |= !read_threads(profile, pause, threads);
}
