/* What keeps a GPU from doing more, with the evidence, the cure and what that would gain. */
#pragma once

#include "collector/advice/finding.h"
#include "collector/profile/estimate.h"
#include "collector/timeline/utilization.h"

struct findings {
    VEC_FIELDS(struct finding);
};

/* Fills in `findings`, which must be all zero, largest gain first. */
void findings_compute(struct findings *findings, const struct estimate *estimate,
                      const struct concurrencies *gpus, const struct utilizations *uses);
void findings_free(struct findings *findings);

/* "up to 1.8× as fast, saving 45% of the time", and the like. The caller frees it. */
char *finding_gain(const struct finding *finding);
