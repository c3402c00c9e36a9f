/* From variances to 95% intervals. */
#pragma once

/* A sum of independent variances, with what is needed for its degrees of freedom. */
struct variance {
    double sum, squares_per_freedom;
};

void variance_add(struct variance *variance, double amount, double freedom);

/* Half the width of a 95% interval. */
double margin_of(struct variance variance);

static inline double ratio(double numerator, double denominator)
{
    return denominator > 0 ? numerator / denominator : 0;
}
