#include "collector/views/pause_text.h"

#include "collector/advice/candidates.h"
#include "collector/profile/locations.h"
#include "collector/profile/process.h"
#include "collector/profile/source.h"
#include "collector/profile/stacks.h"
#include "collector/util/escape.h"

enum {
    PAUSES_IN_BRIEF = 2,
    ROWS_IN_BRIEF = 6, /* of candidates, of threads, and of a thread's frames */
};

static size_t rows_shown(size_t count, const struct view_options *options)
{
    return options->details ? count : MIN(count, ROWS_IN_BRIEF);
}

static void put_candidates(FILE *out, const struct estimate *estimate, const struct pause *pause,
                           const struct view_options *options)
{
    struct ids order = candidates_in_order(estimate, pause);
    size_t shown = rows_shown(order.count, options);

    if (shown)
        fprintf(out, "  %8s %11s  Where the GPU may be, the likeliest first\n", "Launches",
                "Usual time");
    for (size_t i = 0; i < shown; i++) {
        const struct candidate_site *candidate = &pause->candidates.at[order.at[i]];
        char *name = candidate_name(estimate->profile, candidate);
        char *source =
            source_label(estimate->profile, source_or_range(estimate->profile, candidate->stack));

        fprintf(out, "  %8s %11s  %s%s%s", as_count(candidate->launches).text,
                candidate->usual_ns > 0 ? as_time(candidate->usual_ns).text : "never timed", name,
                candidate->has_started ? " (has started)" : "", *source ? ", from " : "");
        put_text(out, source);
        fputc('\n', out);
        free(name);
        free(source);
    }
    if (shown < order.count)
        fprintf(out, "  and %zu more, which --details lists\n", order.count - shown);
    vec_free(&order);
}

/* The innermost first. In brief, a thread with Python frames shows no native ones. */
static void put_frames(FILE *out, struct locations *locations, const struct pause *pause,
                       uint32_t stack, const struct view_options *options)
{
    const struct ids *ids =
        locations_of(locations, &(struct path){pause->process, 0, stack, NO_ID, .samples = 1});
    bool skips_native =
        !options->details && stack_has_kind(locations->profile, stack, GPUTAP_FRAME_PYTHON);
    size_t left = rows_shown(ids->count, options);

    for (size_t i = ids->count; i-- > 0 && left;) {
        uint32_t kind = location_at(locations, ids->at[i])->kind;

        if (kind == AT_PROCESS || (kind == AT_NATIVE && skips_native))
            continue;

        char *label = location_label(locations, ids->at[i]);
        fputs("      ", out);
        put_text(out, label);
        fputc('\n', out);
        free(label);
        left--;
    }
}

static bool is_alike(const struct paused_thread *a, const struct paused_thread *b)
{
    return a->stack == b->stack && a->flags == b->flags;
}

/* How many threads are like this one, or 0 if an earlier one is. */
static size_t count_alike(const struct pause *pause, const struct paused_thread *thread)
{
    size_t count = 0;

    vec_each (other, &pause->threads) {
        if (other < thread && is_alike(other, thread))
            return 0;
        count += is_alike(other, thread);
    }
    return count;
}

static void put_threads(FILE *out, const struct profile *profile, const struct pause *pause,
                        const struct view_options *options)
{
    size_t left = rows_shown(pause->threads.count, options), hidden = 0;
    struct locations locations;

    locations_init(&locations, profile, options->full_names);
    vec_each (thread, &pause->threads) {
        size_t count = count_alike(pause, thread);

        hidden += left ? 0 : count;
        if (!count || !left)
            continue;
        left--;
        fprintf(out, "  Thread %u (", thread->tid);
        put_text(out, profile_text(profile, thread->name));
        fprintf(out, ") %s", thread_state(thread));
        if (count > 1)
            fprintf(out, ", like %zu more", count - 1);
        fputs(thread->stack ? ":\n" : "; its stack could not be read\n", out);
        put_frames(out, &locations, pause, thread->stack, options);
    }
    if (hidden)
        fprintf(out, "  and %zu more threads, which --details lists\n", hidden);
    locations_free(&locations);
}

static void put_heading(FILE *out, const struct profile *profile, const struct pause *pause)
{
    const char *state = is_stuck(pause)                       ? "stuck"
                        : pause->flags & GPUTAP_PAUSE_IS_BUSY ? "busy, with no new work,"
                                                              : "idle";

    fprintf(out, "GPU %u in %s %s %s for %s%s", pause->device,
            process_title(profile, pause->process).text, has_ended(pause) ? "was" : "has been",
            state, pause->flags & GPUTAP_PAUSE_IS_OLDER ? "at least " : "",
            as_time(span_length(pause->span)).text);
}

void put_pauses_text(FILE *out, const struct report *report, const struct view_options *options)
{
    const struct profile *profile = report->estimate.profile;
    size_t count = report->pauses.count,
           shown = options->details ? count : MIN(count, PAUSES_IN_BRIEF);

    for (size_t i = 0; i < shown; i++) {
        fputc('\n', out);
        put_heading(out, profile, report->pauses.at[i]);
        fputc('\n', out);
        put_candidates(out, &report->estimate, report->pauses.at[i], options);
        put_threads(out, profile, report->pauses.at[i], options);
    }
    if (shown < count)
        fprintf(out, "and %zu more GPUs, which --process picks and --details lists\n",
                count - shown);
}

size_t put_present_hangs(FILE *out, const struct estimate *estimate)
{
    size_t count = 0;

    vec_each (process, &estimate->profile->processes) {
        const struct pause *hang = process->flags & (GPUTAP_EXITING | PROCESS_ENDED_ABRUPTLY)
                                       ? NULL
                                       : present_hang(&process->pauses);

        count += hang != NULL;
        if (!hang || !out)
            continue;

        char *candidates = describe_candidates(estimate, hang);
        put_heading(out, estimate->profile, hang);
        fprintf(out, ". %s\n", candidates);
        free(candidates);
    }
    return count;
}
