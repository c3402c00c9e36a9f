/* Figures of a list of numbers that a few wild ones do not sway. */
#pragma once

#include <stddef.h>

/* 0 for an empty list. */
double median_of(const double *values, size_t count);

/* The standard deviation that the median distance from `centre` would mean for a normal spread. */
double spread_of(const double *values, size_t count, double centre);
