/* From variances to 95% intervals. */
#pragma once

#include <math.h>

/* A sum of independent variances, with what is needed for its degrees of freedom. */
struct variance {
    double sum, squares_per_freedom;
    double third; /* the third cumulant, which says how lopsided the error is */
};

void variance_add(struct variance *variance, double amount, double freedom);

/* For an amount just added that comes from the mean of so many durations, with that spread. */
void variance_add_skew(struct variance *variance, double amount, double relative_variance,
                       double samples);

/* Half the width of a 95% interval. */
double margin_of(struct variance variance);

/* The error of a sum of two independent figures. hypot would need glibc 2.35. */
static inline double joint_error(double a, double b)
{
    return sqrt(a * a + b * b);
}

static inline double ratio(double numerator, double denominator)
{
    return denominator > 0 ? numerator / denominator : 0;
}
