#include "collector/util/statistics.h"

#include <math.h>

#include "collector/util/vec.h"

#define DEVIATIONS_PER_MEDIAN_DISTANCE 1.4826

static int compare_values(const void *left, const void *right)
{
    return ORDER(*(const double *)left, *(const double *)right);
}

double *sorted_copy(const double *values, size_t count)
{
    double *sorted = memcpy(allocate(count, sizeof *sorted), values, count * sizeof *sorted);

    qsort(sorted, count, sizeof *sorted, compare_values);
    return sorted;
}

size_t count_below(const double *sorted, size_t count, double value)
{
    size_t low = 0;

    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;

        if (sorted[middle] < value)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

double median_of(const double *values, size_t count)
{
    if (!count)
        return 0;

    double *sorted = sorted_copy(values, count);
    double median = (sorted[(count - 1) / 2] + sorted[count / 2]) / 2;
    free(sorted);
    return median;
}

double spread_of(const double *values, size_t count, double centre)
{
    double *distances = allocate(count, sizeof *distances);

    for (size_t i = 0; i < count; i++)
        distances[i] = fabs(values[i] - centre);

    double spread = DEVIATIONS_PER_MEDIAN_DISTANCE * median_of(distances, count);
    free(distances);
    return spread;
}
