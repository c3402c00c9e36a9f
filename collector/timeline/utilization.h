/*
 * How each process uses its time on the GPU: its steps, how they divide, and what it leaves idle.
 */
#pragma once

#include "collector/timeline/concurrency.h"

struct utilization {
    uint32_t process;
    uint32_t device, gpus;           /* that of its largest path, and how many it has used */
    const struct step_series *steps; /* or NULL */
    double step_count;               /* in the whole recording, timed or not */
    bool is_counted_by_time;         /* since no kernel's launches tell `step_count` */
    double warm_up_ns;               /* from a command's first launch to its first timed step */

    /* The loop, if there is one, or else the time from the first launch to the last. */
    double observed_ns;
    double stepping_ns; /* the same, without what an attached collector saw before and after */
    bool is_of_loop;
    bool is_idle_known; /* no filter or hole hides some of the kernels */
    double idle_ns;
    double gpu_ns, phase_ns[PHASES]; /* of kernels, which may overlap */
    double eager_launches, eager_ns;
    const struct path *commonest; /* of its eager launches, or NULL */

    /* Host samples, as time within `observed_ns`. A path's variant is NO_ID. */
    struct paths idle_paths, waiting_paths;
    double even_samples;    /* how many of equal weight would say as much as all of them */
    double seen_idle_share; /* by them alone */
    double idle_samples, sampled_idle_ns;
    double peers_ns; /* the part of the last in which the host waited for other ranks */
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

static inline bool uses_nccl(const struct utilization *use)
{
    return use->phase_ns[PHASE_COMMUNICATION] > 0;
}

/* Host samples within one step say no more than that step does. */
static inline double independent_samples(const struct utilization *use)
{
    return use->steps ? MIN(use->even_samples, use->steps->count) : use->even_samples;
}

static inline double mean_step_ns(const struct utilization *use)
{
    return use->steps->ns / use->steps->count;
}

static inline double step_busy_ns(const struct utilization *use)
{
    return mean_step_ns(use) * MIN((use->observed_ns - use->idle_ns) / MAX(use->stepping_ns, 1), 1);
}

/* A phase's part of that, in proportion to its kernels' time. Hidden NCCL kernels do not count. */
static inline double step_phase_ns(const struct utilization *use, enum phase phase)
{
    double hidden_ns = CLAMP(use->gpu_ns - (use->observed_ns - use->idle_ns) * use->gpus, 0,
                             use->phase_ns[PHASE_COMMUNICATION]);
    double ns = use->phase_ns[phase] - (phase == PHASE_COMMUNICATION ? hidden_ns : 0);

    return step_busy_ns(use) * ns / MAX(use->gpu_ns - hidden_ns, 1);
}
