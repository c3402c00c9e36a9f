#include "collector/profile/window.h"

/* The correlation ids of a process's calls within the window. */
struct id_range {
    bool is_set;
    uint32_t first, last;
};

static void widen(struct id_range *range, uint32_t id)
{
    if (!range->is_set || (int32_t)(id - range->first) < 0)
        range->first = id;
    if (!range->is_set || (int32_t)(id - range->last) > 0)
        range->last = id;
    range->is_set = true;
}

/* NULL if the process's timeline is not to be cut. */
static const struct span *window_of(const struct profile *profile, uint32_t process)
{
    const struct profiled_process *own = &profile->processes.at[process];

    return own->flags & PROCESS_TIMELINE && span_length(own->window) > 0 ? &own->window : NULL;
}

static void count_launch(struct profile *profile, const struct call *call)
{
    struct stratum *stratum = &profile->strata.at[call->subject];
    struct process_counts *counts = &profile->processes.at[stratum->site.process].counts;

    if (!filter_share_of(profile->filter, (uint64_t)MAX(call->span.end, 0), 0))
        return;
    stratum->launches++;
    counts->launches[stratum->site.graph_id != 0]++;
    counts->attributed[stratum->site.graph_id != 0]++;
}

static void keep_calls(struct profile *profile, struct id_range *ids)
{
    struct timeline *timeline = &profile->timeline;
    size_t kept = 0;

    vec_each (call, &timeline->calls) {
        uint32_t process = owned_at(&timeline->threads, call->thread)->process;
        const struct span *window = window_of(profile, process);

        if (window && (call->span.end <= window->start || call->span.end > window->end))
            continue;
        if (call->kind != GPUTAP_CALL_TRACING)
            widen(&ids[process], call->correlation_id);
        if (window && is_launch(call))
            count_launch(profile, call);
        timeline->calls.at[kept++] = *call;
    }
    timeline->calls.count = kept;
}

void window_apply(struct profile *profile)
{
    struct timeline *timeline = &profile->timeline;
    struct id_range *ids = allocate(profile->processes.count, sizeof *ids);
    size_t operations = 0, ranges = 0;

    vec_each (stratum, &profile->strata) {
        if (!window_of(profile, stratum->site.process))
            continue;
        stratum->launches = 0;
        stratum->tally = (struct tally){0};
    }
    for (uint32_t id = 0; id < profile->processes.count; id++)
        if (window_of(profile, id))
            profile->processes.at[id].counts =
                (struct process_counts){.seconds = span_length(*window_of(profile, id)) * 1e-9};
    keep_calls(profile, ids);
    vec_each (operation, &timeline->operations) {
        uint32_t process = owned_at(&timeline->streams, operation->stream)->process;
        const struct id_range *own = &ids[process];

        if (!window_of(profile, process) ||
            (own->is_set && operation->correlation_id - own->first <= own->last - own->first))
            timeline->operations.at[operations++] = *operation;
    }
    vec_each (range, &timeline->ranges) {
        const struct span *window =
            window_of(profile, owned_at(&timeline->threads, range->thread)->process);

        if (!window || (range->span.end >= window->start && range->span.start <= window->end))
            timeline->ranges.at[ranges++] = *range;
    }
    timeline->operations.count = operations;
    timeline->ranges.count = ranges;
    free(ids);
}
