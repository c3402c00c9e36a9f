/* What the tests for a straggler share. All figures are shares of the time. */
#pragma once

#include "collector/timeline/ranks.h"

/* One way of measuring each rank's lateness, and whether that is more than chance. */
struct indicator {
    double *by;
    bool *is_sure;
};

/* What the tests have found so far. */
struct judging {
    const struct ranks *ranks;
    size_t count;
    double least; /* lateness that is worth naming */
    double *by;   /* of the ranks that have been found late; else 0 */
};

struct indicator indicator_new(size_t count);
void indicator_free(struct indicator indicator);

/* In standard deviations. The largest of so many normal values passes it 1 time in 100, or so. */
double bar_for(size_t count);

/* Subtracts from each value the median of the others. */
void centre(double *values, size_t count);

/*
 * Clears the figures that do not stand out: among many GPUs, the slowest is always somewhat slow.
 */
void keep_outliers(struct indicator indicator, const struct judging *judging);

/* The first indicator that is sure of a rank says how late it is. */
void take(struct judging *judging, struct indicator indicator);
