#include "collector/profile/sample_set.h"

#include <math.h>

#include "collector/profile/variance.h"
#include "common/base.h"

#define UNKNOWN_WITHIN_SITE 0.25 /* a relative variance, where the samples can say nothing */
#define FEW_SAMPLES 4

void sample_set_add(struct sample_set *set, double weight)
{
    set->count++;
    set->weight += weight;
    set->weight_variance += weight * (weight - 1);
    set->heaviest = MAX(set->heaviest, weight);
}

double sample_set_unexplained(const struct sample_set *set, double launches)
{
    return MAX(launches - set->weight - CHANCE_DEVIATIONS * sqrt(set->weight_variance), 0);
}

/*
 * The weights add up to the count only on average. As far as chance explains the difference, it is
 * put on the samples that were least sure to be taken, so a launch that was sure to be timed stands
 * for itself alone. A larger shortfall is of samples that were lost, and all make up for it alike.
 * No sample ever stands for less than itself.
 */
struct weighted sample_set_fit(const struct sample_set *set, double launches)
{
    double shortfall = launches - set->weight;
    double chance = CHANCE_DEVIATIONS * sqrt(set->weight_variance);
    double by_chance =
        CLAMP(shortfall, -MIN(chance, ratio(set->weight_variance, set->heaviest)), chance);
    double square = ratio(by_chance, set->weight_variance);

    if (shortfall >= by_chance)
        return (struct weighted){0, 1 + (shortfall - by_chance) / set->weight, square};

    double untimed = set->weight + by_chance - set->count;
    double kept = MIN(ratio(launches - set->count, untimed), 1);
    return (struct weighted){1 - kept, kept, kept * square};
}

/*
 * A sample that stands for g launches adds g (g - 1) times its squared deviation to the variance.
 * Returns those numbers as factors.
 */
static struct weighted variance_factors(const struct sample_set *set, double launches)
{
    double growth = launches / set->weight;

    if (growth >= 1)
        return (struct weighted){0, growth * (growth - 1), growth * growth};

    double kept = ratio(launches - set->count, set->weight - set->count);
    return (struct weighted){kept * (kept - 1), kept * (1 - kept), kept * kept};
}

struct sampling_error sample_set_error(const struct sample_set *set, double launches,
                                       struct weighted ns, struct weighted ns_squares,
                                       struct pooled_spread pool)
{
    struct weighted factors = variance_factors(set, launches);
    double scale =
        weighted_total((struct weighted){set->count, set->weight, set->weight_variance}, factors);

    if (scale <= 0)
        return (struct sampling_error){0};

    double mean = weighted_total(ns, factors) / scale;
    double spread = MAX(weighted_total(ns_squares, factors) / scale - mean * mean, 0);
    double samples = set->weight * set->weight / (set->weight_variance + set->weight);

    /*
     * A site with few samples borrows the pool's spread, which counts for one more of its own. If
     * none was left to chance, they are its first launches, which may be unlike the rest.
     */
    double relative = ratio(pool.relative_squares, pool.freedom);
    if (!pool.freedom || (!set->weight_variance && samples < FEW_SAMPLES))
        relative = MAX(relative, UNKNOWN_WITHIN_SITE);
    return (struct sampling_error){.variance = scale * (spread + relative * mean * mean / samples),
                                   .freedom = samples - 1 + MIN(pool.freedom / samples, 8),
                                   .relative_spread = ratio(spread, mean * mean),
                                   .samples = samples};
}
