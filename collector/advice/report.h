/* Everything that is worked out from a profile, and that the views show. */
#pragma once

#include "collector/advice/straggler.h"
#include "collector/advice/stuck.h"
#include "collector/profile/notes.h"
#include "collector/timeline/bounds.h"
#include "collector/timeline/gpu_use.h"

/* A GPU that is much idle, for no reason that a finding gives. */
struct unknown {
    uint32_t process, device; /* the second is NO_ID for all of the process's */
    char *evidence;
};

/* A report points into its profile, which must outlive it. */
struct report {
    struct estimate estimate;
    struct concurrencies gpus; /* empty without a timeline */
    struct breakdown breakdown;
    struct utilizations uses;
    struct gpu_uses hardware;
    struct bounds bounds;
    struct collectives collectives;
    struct job_ranks ranks;
    struct job_verdicts jobs; /* one for each of `ranks` */
    struct findings findings;
    struct shown_pauses pauses;
    VEC(struct unknown) unknowns;
    struct notes notes; /* what a reader must know to trust the numbers */
};

void report_compute(struct report *report, const struct profile *profile);
void report_free(struct report *report);
