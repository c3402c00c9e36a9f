#include "collector/profile/variance.h"

#include <math.h>

#include "common/base.h"

#define Z_95 1.96
#define MOST_SKEW 2

void variance_add(struct variance *variance, double amount, double freedom)
{
    variance->sum += amount;
    variance->squares_per_freedom += amount * amount / MAX(freedom, 1);
}

/* Durations are taken to be log-normal, since a few samples cannot show their own long tail. */
void variance_add_skew(struct variance *variance, double amount, double relative_variance,
                       double samples)
{
    double skew = (3 + relative_variance) * sqrt(relative_variance / samples);

    variance->third += MIN(skew, MOST_SKEW) * amount * sqrt(amount);
}

double margin_of(struct variance variance)
{
    /* Welch and Satterthwaite's degrees of freedom, inverted, then a fit to Student's t. */
    double few = MIN(ratio(variance.squares_per_freedom, variance.sum * variance.sum), 1);
    double t = Z_95 + 2.37 * few + 2.8 * few * few + 3 * few * few * few;

    /* A sample that misses a long tail is too low, and looks sure: hence Edgeworth's term. */
    return t * sqrt(variance.sum) + (2 * Z_95 * Z_95 + 1) / 6 * ratio(variance.third, variance.sum);
}
