/* Words what was found of each job's ranks, and makes the finding `straggler` of it. */
#pragma once

#include "collector/advice/findings.h"
#include "collector/advice/lateness.h"

struct job_verdict {
    const struct ranks *ranks;
    struct lateness lateness;
    char *text; /* a few sentences, whatever the verdict is */
};

struct job_verdicts {
    VEC_FIELDS(struct job_verdict);
};

/* Adds to `findings`, unsorted. */
void stragglers_find(struct job_verdicts *verdicts, struct findings *findings,
                     const struct estimate *estimate, const struct concurrencies *gpus,
                     const struct job_ranks *jobs);
void job_verdicts_free(struct job_verdicts *verdicts);
