/*
 * The ranks of a job side by side. Collectives give them all one step time, so what tells them
 * apart is how it divides: the rank that holds up the rest is the one that waits least.
 */
#pragma once

#include "collector/timeline/collectives.h"
#include "collector/timeline/standing.h"

enum rank_part {
    RANK_COMPUTE,       /* the GPU runs anything but NCCL's kernels */
    RANK_COMMUNICATION, /* it has nothing else to run while data is transferred, */
    RANK_WAITING,       /* or while another rank has yet to come */
    RANK_IDLE,          /* for reasons of the rank's own */
    RANK_PARTS
};

extern const char *const rank_part_names[RANK_PARTS];

/* All figures are shares of the time observed. */
struct rank {
    const struct utilization *use;
    double parts[RANK_PARTS]; /* they add up to 1 */
    double collectives;       /* the time in them, whether compute hides it or not */
    double compute_error, idle_error,
        collectives_error; /* standard errors, of a sampled rank's figures */
};

struct ranks {
    VEC_FIELDS(struct rank); /* in the job's order, without those whose idle time is not known */
    const struct job *job;
    double step_ns;  /* the median over the ranks, or 0 if they have no loop */
    size_t expected; /* the number of ranks in the job, where a label or a communicator says so */
    bool communicates;
    bool is_waiting_known; /* else it is only what a rank spends beyond the one that spends least */
    struct standing standing;
};

struct job_ranks {
    VEC_FIELDS(struct ranks);
};

/*
 * One for each job of several processes that have ranks or communicate. `gpus` are those of `uses`.
 */
void ranks_compute(struct job_ranks *jobs, const struct estimate *estimate,
                   const struct collectives *collectives, const struct utilizations *uses,
                   const struct concurrencies *gpus);
void ranks_free(struct job_ranks *jobs);

/* What a share is shown as a part of: the rank's step or, without a loop, the time observed. */
static inline double rank_whole_ns(const struct rank *rank)
{
    return rank->use->steps ? mean_step_ns(rank->use) : rank->use->observed_ns;
}

/* The time that the rank needs for itself. */
static inline double own_share(const struct rank *rank)
{
    return rank->parts[RANK_COMPUTE] + rank->parts[RANK_IDLE];
}
