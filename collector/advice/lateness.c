#include "collector/advice/lateness.h"

#include <math.h>

#include "collector/advice/steadiness.h"
#include "collector/util/statistics.h"

#define LEAST_OF_OWN 0.03 /* of the time that a typical rank needs for itself */
#define LEAST_OF_STEP 0.01
#define LEAST_ON_HOST 0.1     /* of the step, where the host's scheduler has a say in who is last */
#define LEAST_BRIEF_GAIN 0.05 /* where there are only one or two steps */
#define NOTABLE_WAITING 0.03

const char *const verdict_names[VERDICTS] = {"independent", "balanced", "wandering", "unsure",
                                             "straggler"};

/* One way of measuring each rank's lateness, and whether that is more than chance. */
struct signal {
    double *by;
    bool *is_sure;
};

struct judging {
    const struct ranks *ranks;
    size_t count;
    double least; /* lateness that is worth naming */
    double *by;   /* of the ranks that have been found late; else 0 */
};

/* In standard deviations. The largest of so many normal values passes it 1 time in 100, or so. */
static double bar_for(size_t count)
{
    return sqrt(2 * log(10 * (double)count));
}

/* Subtracts from each value the median of the others. */
static void centre(double *values, size_t count)
{
    double *sorted = sorted_copy(values, count);
    size_t low = (count - 2) / 2, high = (count - 1) / 2;

    for (size_t i = 0; i < count; i++)
        values[i] -= (sorted[low + (values[i] <= sorted[low])] +
                      sorted[high + (values[i] <= sorted[high])]) /
                     2;
    free(sorted);
}

/* GPUs differ a little, and among many the slowest is always well behind the median. */
static void keep_outliers(struct signal signal, const struct judging *judging)
{
    size_t count = judging->count;
    double *sorted = sorted_copy(signal.by, count);
    double spread = spread_of(sorted, count - 1, median_of(sorted, count - 1));

    for (size_t i = 0; i < count; i++)
        if (signal.by[i] < bar_for(count) * spread &&
            signal.by[i] - sorted[count - 2] < judging->least)
            signal.by[i] = 0;
    free(sorted);
}

/* The first signal that is sure of a rank says how late it is. */
static void take(struct judging *judging, struct signal signal)
{
    for (size_t i = 0; i < judging->count; i++)
        if (signal.is_sure[i] && signal.by[i] >= judging->least && !judging->by[i])
            judging->by[i] = signal.by[i];
}

static double own_share(const struct rank *rank)
{
    return rank->parts[RANK_COMPUTE] + rank->parts[RANK_IDLE];
}

static struct signal signal_new(size_t count)
{
    return (struct signal){allocate(count, sizeof(double)), allocate(count, sizeof(bool))};
}

static void signal_free(struct signal signal)
{
    free(signal.by);
    free(signal.is_sure);
}

/* `errors` has each rank's standard error. One that happens to look small counts as a typical one.
 */
static void weigh(struct signal signal, const double *errors, size_t count)
{
    double typical = median_of(errors, count);

    centre(signal.by, count);
    for (size_t i = 0; i < count; i++)
        signal.is_sure[i] = signal.by[i] >= bar_for(count) * (MAX(errors[i], typical) +
                                                              typical / sqrt((double)count - 1));
}

/*
 * A rank may wait twice for one delay, once hidden by compute. So time in collectives says that it
 * is late, and the time that it needs for itself says by how much.
 */
static void limit_to_own_time(struct signal waits, const struct judging *judging)
{
    double *own = allocate(judging->count, sizeof *own);

    for (size_t i = 0; i < judging->count; i++)
        own[i] = own_share(&judging->ranks->at[i]);
    centre(own, judging->count);
    for (size_t i = 0; i < judging->count; i++) {
        const struct rank *rank = &judging->ranks->at[i];
        bool may_be_enough =
            own[i] + hypot(rank->compute_error, rank->idle_error) >= judging->least;

        waits.by[i] = MIN(waits.by[i], may_be_enough ? MAX(own[i], judging->least) : own[i]);
    }
    free(own);
}

static void note_suspect(struct lateness *lateness, const struct judging *judging,
                         struct signal waits)
{
    size_t latest = 0;

    for (size_t i = 0; i < judging->count; i++)
        latest = waits.by[i] > waits.by[latest] ? i : latest;
    if (waits.by[latest] < MAX(judging->least, lateness->waiting) || waits.is_sure[latest])
        return;
    lateness->verdict = VERDICT_UNSURE;
    lateness->by = waits.by[latest];
    vec_push(&lateness->late, (uint32_t)latest);
}

/* Time in collectives varies much, so more compute counts too, if the others can be waiting for it.
 */
static void judge_samples(struct judging *judging, struct lateness *lateness)
{
    size_t count = judging->count;
    struct signal waits = signal_new(count), computes = signal_new(count);
    double *errors = allocate(count, sizeof *errors);

    for (size_t i = 0; i < count; i++) {
        computes.by[i] = judging->ranks->at[i].parts[RANK_COMPUTE];
        errors[i] = judging->ranks->at[i].compute_error;
    }
    weigh(computes, errors, count);
    for (size_t i = 0; i < count; i++) {
        waits.by[i] = -judging->ranks->at[i].collectives;
        errors[i] = judging->ranks->at[i].collectives_error;
    }
    weigh(waits, errors, count);

    double doubt = 3 * median_of(errors, count);
    for (size_t i = 0; i < count; i++)
        computes.is_sure[i] &= waits.by[i] + doubt >= computes.by[i] / 2;
    keep_outliers(computes, judging);
    keep_outliers(waits, judging);
    limit_to_own_time(waits, judging);
    take(judging, waits);
    take(judging, computes);
    note_suspect(lateness, judging, waits);
    signal_free(waits);
    signal_free(computes);
    free(errors);
}

static void test_steadiness(struct signal signal, const double *scores, size_t steps, size_t count)
{
    double bound = most_by_chance(scores, steps, count);

    for (size_t i = 0; i < count; i++) {
        double sum = 0;

        for (size_t step = 0; step < steps; step++)
            sum += scores[step * count + i];
        signal.is_sure[i] = sum >= bound;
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

static size_t steps_last_in(const struct ranks *ranks, size_t place)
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
static void judge_steps(struct judging *judging, struct lateness *lateness)
{
    const struct standing *standing = &judging->ranks->standing;
    size_t count = judging->count, steps = standing->steps;
    struct signal means = signal_new(count), medians = signal_new(count);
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
    lateness->is_brief = are_too_few_steps(steps, count);
    for (size_t i = 0; i < count; i++)
        medians.is_sure[i] |= steps_last_in(judging->ranks, i) == steps;
    keep_outliers(means, judging);
    keep_outliers(medians, judging);
    take(judging, means);
    take(judging, medians);
    signal_free(means);
    signal_free(medians);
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

static double gain_of(const struct judging *judging, double by)
{
    const struct standing *standing = &judging->ranks->standing;
    double *gains = allocate(standing->steps, sizeof *gains);

    for (size_t step = 0; step < standing->steps; step++)
        gains[step] = gain_in(judging, &standing->ns[step * judging->count]) / standing->covered_ns;

    double gain = standing->steps ? MIN(sum_without_worst(gains, standing->steps), by) : by;
    free(gains);
    return gain;
}

static double typical_waiting(const struct ranks *ranks)
{
    const struct standing *standing = &ranks->standing;
    double waiting = 0;

    vec_each (rank, ranks)
        waiting += rank->parts[RANK_WAITING] / (double)ranks->count;
    if (ranks->is_waiting_known || !standing->steps)
        return waiting;
    waiting = 0;
    for (const double *row = standing->ns; row < standing->ns + standing->steps * ranks->count;
         row += ranks->count) {
        double least = INFINITY, sum = 0;

        for (size_t i = 0; i < ranks->count; i++) {
            least = MIN(least, row[i]);
            sum += row[i];
        }
        waiting += (sum / (double)ranks->count - least) / standing->covered_ns;
    }
    return waiting;
}

static double least_worth_naming(const struct ranks *ranks)
{
    double *own = allocate(ranks->count, sizeof *own);
    bool uses_nccl = false;

    for (size_t i = 0; i < ranks->count; i++) {
        own[i] = own_share(&ranks->at[i]);
        uses_nccl |= ranks->at[i].use->phase_ns[PHASE_COMMUNICATION] > 0;
    }

    double least =
        MAX(LEAST_OF_OWN * median_of(own, ranks->count), uses_nccl ? LEAST_OF_STEP : LEAST_ON_HOST);
    free(own);
    return least;
}

static int compare_places(const void *left, const void *right, void *by)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

    return ORDER(((const double *)by)[b], ((const double *)by)[a]) ?: ORDER(a, b);
}

static void conclude(struct lateness *lateness, const struct judging *judging)
{
    struct ids late = {0};

    for (uint32_t i = 0; i < judging->count; i++)
        if (judging->by[i] > 0)
            vec_push(&late, i);
    if (!late.count)
        return;
    qsort_r(late.at, late.count, sizeof *late.at, compare_places, judging->by);
    vec_free(&lateness->late);
    lateness->late = late;
    lateness->by = judging->by[late.at[0]];
    lateness->gain = gain_of(judging, lateness->by);
    lateness->last_in = steps_last_in(judging->ranks, late.at[0]);
    lateness->verdict =
        lateness->is_brief && lateness->steps <= 2 && lateness->gain < LEAST_BRIEF_GAIN
            ? VERDICT_UNSURE
            : VERDICT_STRAGGLER;
}

void lateness_judge(struct lateness *lateness, const struct ranks *ranks)
{
    *lateness = (struct lateness){VERDICT_INDEPENDENT, .steps = ranks->standing.steps};
    if (!ranks->communicates)
        return;

    struct judging judging = {ranks, ranks->count, least_worth_naming(ranks),
                              allocate(ranks->count, sizeof(double))};
    lateness->waiting = typical_waiting(ranks);
    lateness->verdict =
        lateness->waiting >= NOTABLE_WAITING && (ranks->is_waiting_known || lateness->steps)
            ? VERDICT_WANDERING
            : VERDICT_BALANCED;
    (lateness->steps ? judge_steps : judge_samples)(&judging, lateness);
    conclude(lateness, &judging);
    free(judging.by);
}

bool is_late(const struct lateness *lateness, size_t place)
{
    vec_each (late, &lateness->late)
        if (*late == place)
            return lateness->verdict == VERDICT_STRAGGLER;
    return false;
}
