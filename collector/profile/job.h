/*
 * The processes of a profile that work together, and the collectives that a timeline saw them run.
 */
#pragma once

#include "collector/profile/spans.h"

/* What like collectives share. The first two are string ids, and all but the first may be 0. */
struct collective {
    uint32_t kind, communicator;
    uint32_t members;
    uint32_t unused; /* so that it can be a key */
    uint64_t bytes;
};

/* One rank's kernel for one collective. A meeting is all of the ranks' kernels for it. */
struct collective_run {
    struct span span; /* on the process's own clock */
    struct collective collective;
    uint32_t process, name; /* the second is the kernel's */
    uint32_t device;
    int64_t met_ns;      /* the meeting's end on the job's clock, or else this kernel's */
    int64_t transfer_ns; /* the meeting's shortest kernel; -1 unless every rank's was seen */
};

struct job {
    struct ids processes; /* in the order of their ranks */
    size_t lined_up;      /* those whose clocks were set by collectives */
    int64_t most_skew_ns; /* the largest correction */
};

struct jobs {
    VEC_FIELDS(struct job);
    uint32_t *of_process;            /* an index in `at`, or NO_ID; NULL in a live profile */
    VEC(struct collective_run) runs; /* by process, then by start */
    size_t *first_run;               /* for each process, and one more */
};

static inline void jobs_free(struct jobs *jobs)
{
    vec_each (job, jobs)
        vec_free(&job->processes);
    vec_free(jobs);
    vec_free(&jobs->runs);
    free(jobs->of_process);
    free(jobs->first_run);
}
