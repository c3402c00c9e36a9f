#include "collector/advice/indicator.h"

#include <math.h>

#include "collector/util/statistics.h"

double bar_for(size_t count)
{
    return sqrt(2 * log(10 * (double)count));
}

void centre(double *values, size_t count)
{
    double *sorted = sorted_copy(values, count);
    size_t low = (count - 2) / 2, high = (count - 1) / 2;

    for (size_t i = 0; i < count; i++)
        values[i] -= (sorted[low + (values[i] <= sorted[low])] +
                      sorted[high + (values[i] <= sorted[high])]) /
                     2;
    free(sorted);
}

void keep_outliers(struct indicator indicator, const struct judging *judging)
{
    size_t count = judging->count;
    double *sorted = sorted_copy(indicator.by, count);
    double spread = spread_of(sorted, count - 1, median_of(sorted, count - 1));

    for (size_t i = 0; i < count; i++)
        if (indicator.by[i] < bar_for(count) * spread &&
            indicator.by[i] - sorted[count - 2] < judging->least)
            indicator.by[i] = 0;
    free(sorted);
}

void take(struct judging *judging, struct indicator indicator)
{
    for (size_t i = 0; i < judging->count; i++)
        if (indicator.is_sure[i] && indicator.by[i] >= judging->least && !judging->by[i])
            judging->by[i] = indicator.by[i];
}

struct indicator indicator_new(size_t count)
{
    return (struct indicator){allocate(count, sizeof(double)), allocate(count, sizeof(bool))};
}

void indicator_free(struct indicator indicator)
{
    free(indicator.by);
    free(indicator.is_sure);
}
