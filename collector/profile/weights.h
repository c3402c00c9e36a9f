/*
 * The estimator proper; docs/accuracy.md explains it. A site's GPU time is its launch count times
 * the weighted mean of its timed launches, so a sample that is lost changes no weight.
 */
#pragma once

#include "collector/profile/profile.h"

/* A sum of independent variances, with what is needed for its degrees of freedom. */
struct variance {
    double sum, squares_per_freedom;
};

struct stratum_estimate {
    double launches; /* its own, and those of untimed sites that it stands in for */

    double untimed; /* its launches, if it has no sample and none stands in for it */
    double factor;  /* turns a weighted sum over its samples into an estimate of the run */
};

struct weights {
    struct stratum_estimate *strata;
    struct variance *rows;
    struct variance *cells; /* each one's part of its row's */
};

void weights_compute(struct weights *weights, const struct profile *profile);
void weights_free(struct weights *weights);

/* Half the width of a 95% interval. */
double margin_of(struct variance variance);
