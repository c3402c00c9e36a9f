/* How each process uses its time on the GPU: its steps, how they divide, and what it leaves idle.
 */
#pragma once

#include "collector/timeline/concurrency.h"

struct utilization {
    uint32_t process;
    const struct step_series *steps; /* or NULL */
    double step_count;               /* in the whole recording, timed or not */
    double warm_up_ns;               /* from a command's first launch to its first timed step */

    /* The loop, if there is one, or else the time from the first launch to the last. */
    double observed_ns;
    bool is_of_loop;
    bool is_idle_known; /* no filter or hole hides some of the kernels */
    double idle_ns;
    double queued_gaps_ns; /* a guess at its part between kernels that were queued already */
    double gpu_ns, phase_ns[PHASES]; /* of kernels, which may overlap */

    /* Host samples, as time within `observed_ns`. A path's variant is NO_ID. */
    struct paths idle_paths, waiting_paths;
    double idle_samples, sampled_idle_ns;
};

struct utilizations {
    VEC_FIELDS(struct utilization);
};

/* For each process, the part of a timeline that is past the warm-up. NULL if that is all of it. */
struct span *steady_spans(const struct profile *profile);

/* One for each process that has launched anything, the busiest first. `gpus` cover those spans. */
void utilization_compute(struct utilizations *all, const struct estimate *estimate,
                         const struct concurrencies *gpus);
void utilization_free(struct utilizations *all);

/* NULL if the process has launched nothing. */
const struct utilization *utilization_of(const struct utilizations *all, uint32_t process);

static inline double idle_share(const struct utilization *use)
{
    return use->observed_ns > 0 ? use->idle_ns / use->observed_ns : 0;
}

static inline double mean_step_ns(const struct utilization *use)
{
    return use->steps->ns / use->steps->count;
}

/* The GPU's busy time in a mean step, divided as its kernels' time is. */
static inline double step_phase_ns(const struct utilization *use, enum phase phase)
{
    return mean_step_ns(use) * (1 - idle_share(use)) * use->phase_ns[phase] / MAX(use->gpu_ns, 1);
}
