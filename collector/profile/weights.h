/*
 * The estimator proper; docs/accuracy.md explains it. Each sample stands for as many launches as
 * its weight says, corrected so that a site's samples together stand for exactly its count.
 */
#pragma once

#include "collector/profile/stand_ins.h"

struct weights {
    struct stratum_estimate *strata;
    struct variance *rows;
    struct variance *cells; /* each one's part of its row's */
};

void weights_compute(struct weights *weights, const struct profile *profile);
void weights_free(struct weights *weights);

/* The estimate for the whole run, from a sum over one stratum's samples. */
static inline double weights_apply(const struct weights *weights, uint32_t stratum,
                                   struct weighted sum)
{
    return weighted_total(sum, weights->strata[stratum].factors);
}
