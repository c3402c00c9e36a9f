/* Weighted durations, for percentiles that are right to about 2%. All zero is an empty one. */
#pragma once

#include <stdint.h>

enum {
    OCTAVES = 44
};

struct histogram {
    double *octaves[OCTAVES];
    double total;
    uint64_t least, most;
};

void histogram_add(struct histogram *histogram, uint64_t ns, double weight);
void histogram_merge(struct histogram *histogram, const struct histogram *more);
uint64_t histogram_quantile(const struct histogram *histogram, double fraction);
void histogram_free(struct histogram *histogram);
