#include "collector/profile/variance.h"

#include <math.h>

#include "common/base.h"

#define Z_95 1.96

void variance_add(struct variance *variance, double amount, double freedom)
{
    variance->sum += amount;
    variance->squares_per_freedom += amount * amount / MAX(freedom, 1);
}

double margin_of(struct variance variance)
{
    /* Welch and Satterthwaite's degrees of freedom, inverted, then a fit to Student's t. */
    double few = MIN(ratio(variance.squares_per_freedom, variance.sum * variance.sum), 1);

    return (Z_95 + 2.37 * few + 2.8 * few * few + 3 * few * few * few) * sqrt(variance.sum);
}
