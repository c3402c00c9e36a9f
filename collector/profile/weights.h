/*
 * The estimator proper; docs/accuracy.md explains it. Each sample stands for as many launches as
 * its weight says, corrected so that a site's samples together stand for exactly its count.
 */
#pragma once

#include "collector/profile/stand_ins.h"

struct weights {
    struct stratum_estimate *strata;
    struct variance *rows;
    struct variance *cells;    /* each one's part of its row's */
    double sampling_margin_ns; /* of the total: the part that more samples would reduce */
};

void weights_compute(struct weights *weights, const struct profile *profile);
void weights_free(struct weights *weights);

/* Estimates for the whole run, from a sum over one stratum's samples. */
static inline double weights_count(const struct weights *weights, uint32_t stratum,
                                   struct weighted kernels)
{
    return weighted_total(kernels, weights->strata[stratum].factors);
}

static inline double weights_time(const struct weights *weights, uint32_t stratum,
                                  struct weighted ns)
{
    return weights_count(weights, stratum, ns) * weights->strata[stratum].time_scale;
}
