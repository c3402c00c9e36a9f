#include "collector/serve/excerpt.h"

#include "collector/profile/reader.h"

#define SILENCE_NS (5 * NS_PER_S) /* an agent that collects sends ten ticks a second */

enum {
    ENDING_FLAGS =
        GPUTAP_EXITING | PROCESS_ENDED_ABRUPTLY | PROCESS_COUNTED_TO_END | PROCESS_SKIPPED_EXIT,
};

void excerpt_init(struct excerpt *excerpt, uint64_t from_unix_ns, uint64_t to_unix_ns,
                  bool is_latest)
{
    *excerpt = (struct excerpt){from_unix_ns, to_unix_ns, .filter.to.is_set = !is_latest};
    excerpt->profile.filter = &excerpt->filter;
    excerpt->profile.files = 2; /* or more: segments then share what they have in common */
    profile_init(&excerpt->profile);
}

void excerpt_free(struct excerpt *excerpt)
{
    profile_free(&excerpt->profile);
}

static int64_t ns_between(uint64_t from_unix_ns, uint64_t to_unix_ns)
{
    return CLAMP((int64_t)(to_unix_ns - from_unix_ns), -FARTHEST_NS, FARTHEST_NS);
}

/* The filter counts from the start of the segment that is being read. */
static void begin_segment(struct excerpt *excerpt, uint64_t started_unix_ns)
{
    struct profile *profile = &excerpt->profile;
    struct filter *filter = &excerpt->filter;

    if (!excerpt->segments++) {
        filter->from.is_set = started_unix_ns < excerpt->from_unix_ns;
        excerpt->from_unix_ns = CLAMP(started_unix_ns, excerpt->from_unix_ns, excerpt->to_unix_ns);
    }
    profile_begin_file(profile);
    profile->reading.continues = true;
    profile->reading.shift_ns = ns_between(excerpt->from_unix_ns, started_unix_ns);
    filter->from.value = (double)-profile->reading.shift_ns / 1e9;
    filter->to.value = (double)ns_between(started_unix_ns, excerpt->to_unix_ns) / 1e9;
}

int excerpt_feed(void *context, const uint8_t *chunk, size_t size)
{
    struct excerpt *excerpt = context;
    struct fields records = {chunk, chunk + size, false};

    if (field_number(&records) == RECORD_START) {
        struct fields start = field_bytes(&records);

        begin_segment(excerpt, field_number(&start));
    }

    int error = profile_feed(&excerpt->profile, chunk, size);
    excerpt->is_damaged |= error != 0;
    return error;
}

/* A process that has no tick is waiting for its agent, unless it has ended. */
static bool was_there(const struct profiled_process *process, int64_t duration_ns)
{
    if (process->heard.start > duration_ns)
        return false;
    return process->heard.end > 0 || !has_exited(process);
}

void excerpt_finish(struct excerpt *excerpt)
{
    struct profile *profile = &excerpt->profile;
    int64_t duration_ns = ns_between(excerpt->from_unix_ns, excerpt->to_unix_ns);

    vec_each (process, &profile->processes) {
        process->started_unix_ns = excerpt->from_unix_ns;
        process->kept = was_there(process, duration_ns);
        if (excerpt->filter.to.is_set && process->heard.end > duration_ns)
            process->flags &= ~(uint32_t)ENDING_FLAGS;
    }
    profile->started_unix_ns = excerpt->from_unix_ns;
    profile->duration_ns = (uint64_t)duration_ns;
    profile->ended = !excerpt->is_damaged;
    profile_finish(profile);
    if (!table_count(&profile->leaves)) /* or a note would blame the filters */
        excerpt->filter = (struct filter){0};
}

enum process_state excerpt_state_of(const struct excerpt *excerpt,
                                    const struct profiled_process *process)
{
    int64_t silent_ns = (int64_t)excerpt->profile.duration_ns - process->heard.end;

    if (has_exited(process))
        return STATE_ENDED;
    return process->heard.end && silent_ns < (int64_t)SILENCE_NS ? STATE_RUNNING : STATE_SILENT;
}
