/* What keeps a GPU from doing more, with the evidence, the cure and what that would gain. */
#pragma once

#include "collector/advice/finding.h"
#include "collector/profile/estimate.h"
#include "collector/timeline/utilization.h"

#define NOTABLE 0.05 /* of the time observed; smaller gains are not findings */

struct findings {
    VEC_FIELDS(struct finding);
};

/* Adds those of each GPU by itself. */
void findings_compute(struct findings *findings, const struct estimate *estimate,
                      const struct concurrencies *gpus, const struct utilizations *uses);

/* Puts the largest gain first, and marks the repeats. */
void findings_sort(struct findings *findings, const struct profile *profile);
void findings_free(struct findings *findings);

/* "rank 3", "rank 3 and 7 more" or "PID 917". */
struct label finding_owners(const struct profile *profile, const struct finding *finding);

/* The name of its kernel, or NULL. */
const char *finding_kernel(const struct profile *profile, const struct finding *finding);

/* "up to 1.8× as fast, saving 45% of the time", and the like. The caller frees it. */
char *finding_gain(const struct finding *finding);
