#include "common/loop.h"

#include <math.h>

#include "common/base.h"

#define EXACT 0.995 /* evenness; a kernel that logs every tenth step does not spoil it */
#define ROUGH 0.9
#define MOST 0.8 /* of the passes */
#define MAJORITY 0.7
#define ALIKE 0.25      /* by which a pass's launches may differ from the median's */
#define MAIN_THREAD 4.0 /* times the launches of another, whose loop then does not count */
#define INNER 1.4       /* times as frequent as another loop */

/* By quickselect, not qsort: an agent that searches judges all its anchors in every tick. */
static double median_of(uint64_t *values, size_t count)
{
    size_t middle = (count - 1) / 2, first = 0, end = count;

    for (;;) {
        uint64_t pivot = values[middle];
        size_t equal = first, above = end; /* where the values equal to it and above it begin */

        for (size_t i = first; i < above;) {
            uint64_t value = values[i];

            if (value > pivot) {
                values[i] = values[--above];
                values[above] = value;
            } else if (value < pivot) {
                values[i++] = values[equal];
                values[equal++] = value;
            } else {
                i++;
            }
        }
        if (middle < equal)
            end = equal;
        else if (middle >= above)
            first = above;
        else
            return (double)pivot;
    }
}

/* Sums over the passes, each against the median one. */
struct likeness {
    double launches, different_launches;
    double ns, usual_ns;
    double same, alike, waiting; /* passes */
};

static struct likeness likeness_of(const struct pass *passes, size_t count)
{
    uint64_t launches[JUDGED_PASSES], durations[JUDGED_PASSES];
    struct likeness sums = {0};

    for (size_t i = 0; i < count; i++) {
        launches[i] = passes[i].launches;
        durations[i] = passes[i].ns;
    }

    double usual_launches = median_of(launches, count), usual_ns = median_of(durations, count);
    for (const struct pass *pass = passes; pass < passes + count; pass++) {
        double difference = fabs(pass->launches - usual_launches);

        sums.launches += pass->launches;
        sums.different_launches += difference;
        sums.ns += (double)pass->ns;
        sums.usual_ns += MIN((double)pass->ns, 2 * usual_ns);
        sums.same += difference == 0;
        sums.alike += difference <= ALIKE * usual_launches;
        sums.waiting += pass->has_wait;
    }
    return sums;
}

struct loop loop_judge(const struct pass *passes, size_t count)
{
    if (count < LEAST_PASSES)
        return (struct loop){.fit = NO_STEP};

    struct likeness sums = likeness_of(passes, count);
    struct loop loop = {NO_STEP, 1 - sums.different_launches / MAX(sums.launches, 1),
                        sums.ns / (double)count, sums.launches / MAX(sums.ns, 1)};
    double most = MOST * (double)count;

    if (loop.evenness >= EXACT || (sums.waiting >= most && sums.alike > MAJORITY * (double)count &&
                                   sums.usual_ns >= sums.ns / 2))
        loop.fit = SURE_STEP;
    else if (loop.evenness >= ROUGH && sums.same < most) /* or it is a loop over like layers */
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
