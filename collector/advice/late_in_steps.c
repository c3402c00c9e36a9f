#include "collector/advice/late_in_steps.h"

#include <math.h>

#include "collector/advice/steadiness.h"
#include "collector/util/statistics.h"

static void test_steadiness(struct indicator indicator, const double *scores, size_t steps,
                            size_t count)
{
    double bound = most_by_chance(scores, steps, count);

    for (size_t i = 0; i < count; i++) {
        double sum = 0;

        for (size_t step = 0; step < steps; step++)
            sum += scores[step * count + i];
        indicator.is_sure[i] = sum >= bound;
    }
}

/* Replaces each value by the share of them that are less. */
static void put_in_order(double *values, size_t count)
{
    double *sorted = sorted_copy(values, count);

    for (size_t i = 0; i < count; i++)
        values[i] = (double)count_below(sorted, count, values[i]) / (double)count;
    free(sorted);
}

static bool is_last(const double *row, size_t count, size_t place)
{
    for (size_t i = 0; i < count; i++)
        if (i != place && row[i] <= row[place])
            return false;
    return true;
}

size_t steps_last_in(const struct ranks *ranks, size_t place)
{
    size_t steps = 0;

    for (size_t step = 0; step < ranks->standing.steps; step++)
        steps += is_last(&ranks->standing.ns[step * ranks->count], ranks->count, place);
    return steps;
}

/* One stall does not make a straggler, so the largest value counts as a typical one. */
static double sum_without_worst(const double *values, size_t count)
{
    double sum = median_of(values, count), worst = -INFINITY;

    for (size_t i = 0; i < count; i++) {
        sum += values[i];
        worst = MAX(worst, values[i]);
    }
    return sum - worst;
}

/*
 * The mean finds a rank that is very late now and then. The median, tested by the order of
 * arrival, finds one that is a little late always, which a stall elsewhere would hide from the
 * mean.
 */
void find_late_in_steps(struct judging *judging)
{
    const struct standing *standing = &judging->ranks->standing;
    size_t count = judging->count, steps = standing->steps;
    struct indicator means = indicator_new(count), medians = indicator_new(count);
    double *late = allocate(steps * count, sizeof *late), *column = allocate(steps, sizeof *column);

    for (size_t i = 0; i < steps * count; i++)
        late[i] = -standing->ns[i] / standing->covered_ns;
    for (size_t step = 0; step < steps; step++)
        centre(&late[step * count], count);
    for (size_t i = 0; i < count; i++) {
        for (size_t step = 0; step < steps; step++)
            column[step] = late[step * count + i];
        means.by[i] = sum_without_worst(column, steps);
        medians.by[i] = median_of(column, steps) * (double)steps;
    }
    test_steadiness(means, late, steps, count);
    for (size_t step = 0; step < steps; step++)
        put_in_order(&late[step * count], count);
    test_steadiness(medians, late, steps, count);
    for (size_t i = 0; i < count; i++)
        medians.is_sure[i] |= steps_last_in(judging->ranks, i) == steps;
    keep_outliers(means, judging);
    keep_outliers(medians, judging);
    take(judging, means);
    take(judging, medians);
    indicator_free(means);
    indicator_free(medians);
    free(late);
    free(column);
}

/* How much sooner the last of the others comes. `standing` is each rank's time in collectives. */
static double gain_in(const struct judging *judging, const double *standing)
{
    double least[2] = {INFINITY, INFINITY};

    for (size_t i = 0; i < judging->count; i++)
        least[judging->by[i] > 0] = MIN(least[judging->by[i] > 0], standing[i]);
    return MAX(least[false] - least[true], 0);
}

double gain_in_steps(const struct judging *judging)
{
    const struct standing *standing = &judging->ranks->standing;
    double *gains = allocate(standing->steps, sizeof *gains);

    for (size_t step = 0; step < standing->steps; step++)
        gains[step] = gain_in(judging, &standing->ns[step * judging->count]) / standing->covered_ns;

    double gain = sum_without_worst(gains, standing->steps);
    free(gains);
    return gain;
}
