/* Figures of a list of numbers that a few wild ones do not sway. */
#pragma once

#include <stddef.h>

/* The caller frees it. */
double *sorted_copy(const double *values, size_t count);

size_t count_below(const double *sorted, size_t count, double value);

/* 0 for an empty list. */
double median_of(const double *values, size_t count);

/* The standard deviation that the median distance from `centre` would mean for a normal spread. */
double spread_of(const double *values, size_t count, double centre);
