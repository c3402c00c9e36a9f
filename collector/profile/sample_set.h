/* The statistics of samples that were picked from one set of launches, each with its own chance. */
#pragma once

#include "collector/profile/weighted.h"

#define CHANCE_DEVIATIONS 3 /* the most that chance explains, in standard deviations */

struct sample_set {
    double count, weight, heaviest;
    double weight_variance; /* the sum of w (w - 1) */
};

/* How much one launch of a site differs from the next, relative to its mean, over many sites. */
struct pooled_spread {
    double relative_squares, freedom;
};

struct sampling_error {
    double variance, freedom;
    double relative_spread; /* the variance of one launch, over the square of the mean */
    double samples;         /* how many of equal weight would say as much */
};

void sample_set_add(struct sample_set *set, double weight);

/* Of so many launches, those that the weights fall short of by more than chance explains. */
double sample_set_unexplained(const struct sample_set *set, double launches);

/* The factors that turn a sum over the samples into an estimate for so many launches. */
struct weighted sample_set_fit(const struct sample_set *set, double launches);

/* The error of that estimate, for durations with these sums and sums of squares. */
struct sampling_error sample_set_error(const struct sample_set *set, double launches,
                                       struct weighted ns, struct weighted ns_squares,
                                       struct pooled_spread pool);
