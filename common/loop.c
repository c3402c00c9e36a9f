#include "common/loop.h"

#include <stdlib.h>

#include "common/base.h"

#define EXACT 0.995 /* evenness; a kernel that logs every tenth step does not spoil it */
#define ROUGH 0.9
#define MOST 0.8        /* of the passes */
#define MAIN_THREAD 4.0 /* times the launches of another, whose loop then does not count */
#define INNER 1.4       /* times as frequent as another loop */

static int compare(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

    return (a > b) - (a < b);
}

/* Sorts the values. Returns the share of their sum that lies below `times` their median. */
static double share_below_median(uint64_t *values, size_t count, uint64_t times)
{
    double below = 0, sum = 0;

    qsort(values, count, sizeof *values, compare);
    for (size_t i = 0; i < count; i++) {
        below += (double)MIN(values[i], times * values[(count - 1) / 2]);
        sum += (double)values[i];
    }
    return sum > 0 ? below / sum : 0;
}

struct loop loop_judge(const struct pass *passes, size_t count)
{
    uint64_t launches[JUDGED_PASSES], durations[JUDGED_PASSES];
    double ns = 0, all_launches = 0, waiting = 0, usual = 0;

    if (count < LEAST_PASSES)
        return (struct loop){NO_STEP};
    for (size_t i = 0; i < count; i++) {
        launches[i] = passes[i].launches;
        durations[i] = passes[i].ns;
        all_launches += passes[i].launches;
        ns += (double)passes[i].ns;
        waiting += passes[i].has_wait;
    }

    struct loop loop = {NO_STEP, share_below_median(launches, count, 1), ns / (double)count,
                        all_launches / MAX(ns, 1)};
    for (size_t i = 0; i < count; i++)
        usual += launches[i] == launches[(count - 1) / 2];

    /* A loop over layers has identical passes, and a longer one each time that it starts again. */
    bool is_inner = usual >= MOST * (double)count;
    if (loop.evenness >= EXACT ||
        (waiting >= MOST * (double)count && share_below_median(durations, count, 2) >= 0.5))
        loop.fit = SURE_STEP;
    else if (loop.evenness >= ROUGH && !is_inner)
        loop.fit = ROUGH_STEP;
    return loop;
}

bool loop_beats(const struct loop *loop, const struct loop *other)
{
    if (!loop->fit || !other->fit)
        return loop->fit;
    if (MAX(loop->launches_per_ns, other->launches_per_ns) >
        MAIN_THREAD * MIN(loop->launches_per_ns, other->launches_per_ns))
        return loop->launches_per_ns > other->launches_per_ns;
    if (loop->fit != other->fit)
        return loop->fit > other->fit;
    return loop->fit == SURE_STEP ? INNER * loop->mean_ns < other->mean_ns
                                  : loop->evenness > other->evenness + 0.02;
}
