#include "collector/timeline/standing.h"

#include <math.h>

#include "collector/profile/process.h"

enum {
    MOST_STEPS = 1000, /* more are taken several at a time */
    PERIODS_WITHOUT_STEPS = 20,
};

static double uncovered_ns(const struct spans *compute, struct span span)
{
    return span_length(span) - spans_within(compute, span);
}

/* Where two collectives run at once, the time is the first one's. */
static void add_runs(struct stands *stands, const struct profile *profile,
                     const struct concurrency *gpu)
{
    const struct jobs *jobs = &profile->jobs;
    int64_t counted_to = gpu->extent.start;

    for (size_t i = jobs->first_run[gpu->process]; i < jobs->first_run[gpu->process + 1]; i++) {
        const struct collective_run *run = &jobs->runs.at[i];
        struct span span = span_common(run->span, (struct span){counted_to, gpu->extent.end});

        if (run->device != gpu->device || run->span.start < gpu->extent.start ||
            run->span.start >= gpu->extent.end)
            continue;

        struct span waiting = {span.start, MIN(span.end, run->span.end - run->transfer_ns)};
        vec_push(stands,
                 (struct stand){run->met_ns, uncovered_ns(&gpu->work, span),
                                run->transfer_ns < 0 ? NAN : uncovered_ns(&gpu->work, waiting),
                                false});
        counted_to = MAX(counted_to, span.end);
    }
}

struct stands *stands_find(const struct profile *profile, const struct concurrencies *gpus)
{
    struct stands *all = allocate(profile->processes.count, sizeof *all);

    vec_each (gpu, gpus) {
        struct stands *stands = &all[gpu->process];
        struct span extent = on_jobs_clock(profile, gpu->process, gpu->extent);

        stands->extent = stands->gpus ? span_around(stands->extent, extent) : extent;
        stands->gpus++;
        add_runs(stands, profile, gpu);
        vec_each (gap, &gpu->peer_gaps)
            vec_push(stands, (struct stand){on_jobs_clock(profile, gpu->process, *gap).end,
                                            span_length(*gap), NAN, true});
    }
    return all;
}

void stands_free(struct stands *all, size_t count)
{
    for (size_t i = 0; i < count; i++)
        vec_free(&all[i]);
    free(all);
}

/* The first rank's steps, on the job's clock; or else equal parts of `common`. */
static struct spans periods_of(const struct profile *profile, const struct utilization *use,
                               struct span common)
{
    const struct step_series *steps = use->steps;
    struct span whole = steps ? on_jobs_clock(profile, use->process, steps->span) : common;
    size_t count = steps ? steps->durations.count : PERIODS_WITHOUT_STEPS;
    size_t stride = (count + MOST_STEPS - 1) / MOST_STEPS;
    struct spans periods = {0};
    double all_ns = 0, past_ns = 0;
    int64_t start = whole.start;

    for (size_t i = 0; i < count; i++)
        all_ns += steps ? steps->durations.at[i] : 1;
    for (size_t i = 0; i + 1 < count; i++) {
        past_ns += steps ? steps->durations.at[i] : 1;
        if ((i + 1) % stride)
            continue;

        int64_t end = whole.start + (int64_t)(span_length(whole) * past_ns / MAX(all_ns, 1));
        vec_push(&periods, (struct span){start, end});
        start = end;
    }
    vec_push(&periods, (struct span){start, whole.end});
    return periods;
}

/* Whether every rank has it, so that they can be compared by it. */
static bool is_common(const struct stand *stand, struct span common)
{
    return stand->is_on_host ? stand->met_ns >= common.start && stand->met_ns <= common.end
                             : !isnan(stand->waiting_ns);
}

struct standing standing_of(const struct profile *profile, const struct stands *all,
                            const struct utilization *const *ranks, size_t count)
{
    struct span common = {-4 * FARTHEST_NS, 4 * FARTHEST_NS}, covered = {INT64_MAX, INT64_MIN};

    for (size_t rank = 0; rank < count; rank++)
        common = span_common(common, all[ranks[rank]->process].extent);

    struct spans periods = periods_of(profile, ranks[0], common);
    struct standing standing = {.ns = allocate(periods.count * count, sizeof *standing.ns)};
    bool *has_any = allocate(periods.count, sizeof *has_any);
    for (size_t rank = 0; rank < count; rank++) {
        const struct stands *stands = &all[ranks[rank]->process];

        vec_each (stand, stands) {
            /* A moment after them all is the last one's. */
            size_t after = spans_first_after(&periods, stand->met_ns),
                   period = MIN(after, periods.count - 1);

            if (!is_common(stand, common))
                continue;
            standing.ns[period * count + rank] += stand->ns / stands->gpus;
            has_any[period] = true;
            covered = span_around(span_around(covered, periods.at[period]),
                                  (struct span){stand->met_ns, stand->met_ns});
        }
    }
    for (size_t period = 0; period < periods.count; period++)
        if (has_any[period])
            memmove(&standing.ns[standing.steps++ * count], &standing.ns[period * count],
                    count * sizeof *standing.ns);
    standing.covered_ns = MAX(span_length(covered), 1);
    free(has_any);
    vec_free(&periods);
    return standing;
}
