#include "collector/advice/steadiness.h"

#include <math.h>

#include "collector/util/vec.h"

#define FALSE_ALARMS 0.02

enum {
    TRIALS = 32 /* of the bound's parameter, each 1.5 times the last */
};

static double largest_of(const double *values, size_t count)
{
    double largest = -INFINITY;

    for (size_t i = 0; i < count; i++)
        largest = MAX(largest, values[i]);
    return largest;
}

/* The logarithm of the mean of exp(t × value), without overflow. */
static double log_mean_exp(const double *values, size_t count, double t)
{
    double largest = largest_of(values, count), sum = 0;

    for (size_t i = 0; i < count; i++)
        sum += exp(t * (values[i] - largest));
    return t * largest + log(sum / (double)count);
}

double most_by_chance(const double *scores, size_t steps, size_t ranks)
{
    double most = INFINITY, scale = 0;

    for (size_t i = 0; i < steps * ranks; i++)
        scale = MAX(scale, fabs(scores[i]));
    for (int trial = 0; trial < TRIALS && scale > 0; trial++) {
        double t = 0.05 * pow(1.5, trial) / scale, sum = log((double)ranks / FALSE_ALARMS);

        for (size_t step = 0; step < steps; step++)
            sum += log_mean_exp(&scores[step * ranks], ranks, t);
        if (sum / t > most) /* the bound has one minimum */
            break;
        most = sum / t;
    }
    return most;
}

bool are_too_few_steps(size_t steps, size_t ranks)
{
    return pow((double)ranks, 1 - (double)steps) > FALSE_ALARMS;
}
