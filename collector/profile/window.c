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
        if (call->span.end <= profile->window.start || call->span.end > profile->window.end)
            continue;
        if (call->kind != GPUTAP_CALL_TRACING)
            widen(&ids[owned_at(&timeline->threads, call->thread)->process], call->correlation_id);
        if (is_launch(call))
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
        stratum->launches = 0;
        stratum->tally = (struct tally){0};
    }
    vec_each (process, &profile->processes)
        process->counts = (struct process_counts){.seconds = span_length(profile->window) * 1e-9};
    keep_calls(profile, ids);
    vec_each (operation, &timeline->operations) {
        const struct id_range *own = &ids[owned_at(&timeline->streams, operation->stream)->process];

        if (own->is_set && operation->correlation_id - own->first <= own->last - own->first)
            timeline->operations.at[operations++] = *operation;
    }
    vec_each (range, &timeline->ranges)
        if (range->span.end >= profile->window.start && range->span.start <= profile->window.end)
            timeline->ranges.at[ranges++] = *range;
    timeline->operations.count = operations;
    timeline->ranges.count = ranges;
    free(ids);
}
