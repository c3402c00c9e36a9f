#include "collector/advice/late_in_samples.h"

#include <math.h>

#include "collector/profile/variance.h"
#include "collector/util/statistics.h"

#define LEAST_ERROR 1e-4

/* Ranks always differ a little, so it is not enough that a figure is surely above 0. */
static bool is_surely_notable(double by, double score, const struct judging *judging)
{
    return score > 2 && by * (1 - 2 / score) >= judging->least;
}

/*
 * `errors` has each rank's standard error; one that happens to look small counts as a typical one.
 * Returns the figures in standard errors, which the caller frees.
 */
static double *weigh(struct indicator indicator, const double *errors,
                     const struct judging *judging)
{
    size_t count = judging->count;
    double typical = median_of(errors, count), *scores = allocate(count, sizeof *scores);

    centre(indicator.by, count);
    for (size_t i = 0; i < count; i++) {
        double error = MAX(errors[i], typical) + typical / sqrt((double)count - 1);

        scores[i] = indicator.by[i] / MAX(error, LEAST_ERROR);
        indicator.is_sure[i] =
            scores[i] >= bar_for(count) && is_surely_notable(indicator.by[i], scores[i], judging);
    }
    return scores;
}

/*
 * A rank may wait twice for one delay, once hidden by compute. So time in collectives says that it
 * is late, and the time that it needs for itself says by how much.
 */
static void limit_to_own_time(struct indicator waits, const struct judging *judging)
{
    double *own = allocate(judging->count, sizeof *own);

    for (size_t i = 0; i < judging->count; i++)
        own[i] = own_share(&judging->ranks->at[i]);
    centre(own, judging->count);
    for (size_t i = 0; i < judging->count; i++) {
        const struct rank *rank = &judging->ranks->at[i];
        bool may_be_enough =
            own[i] + joint_error(rank->compute_error, rank->idle_error) >= judging->least;

        waits.by[i] = MIN(waits.by[i], may_be_enough ? MAX(own[i], judging->least) : own[i]);
    }
    free(own);
}

static struct suspect suspect_of(struct indicator waits, size_t count)
{
    uint32_t latest = 0;

    for (uint32_t i = 0; i < count; i++)
        latest = waits.by[i] > waits.by[latest] ? i : latest;
    return (struct suspect){latest, waits.is_sure[latest] ? 0 : waits.by[latest]};
}

/*
 * Under NCCL, host samples are a second witness of a delay on the host. Neither may be sure alone.
 * The arcsine gives a share of samples one variance, whatever the share is.
 */
static void add_host_samples(struct indicator waits, const double *waits_scores,
                             const struct judging *judging)
{
    size_t count = judging->count;
    double *scores = allocate(count, sizeof *scores);

    for (size_t i = 0; i < count; i++)
        scores[i] = 2 * asin(sqrt(judging->ranks->at[i].use->seen_idle_share));
    centre(scores, count);
    for (size_t i = 0; i < count; i++) {
        double samples = independent_samples(judging->ranks->at[i].use);

        scores[i] =
            (scores[i] * sqrt(samples * (double)(count - 1) / (double)count) + waits_scores[i]) /
            M_SQRT2;
    }

    double bar = bar_for(count) * MAX(spread_of(scores, count, median_of(scores, count)), 1);
    for (size_t i = 0; i < count; i++)
        waits.is_sure[i] = scores[i] >= bar &&
                           is_surely_notable(waits.by[i], waits_scores[i], judging) &&
                           uses_nccl(judging->ranks->at[i].use);
    free(scores);
}

/*
 * Time in collectives varies much, so more compute counts too, if the others can be waiting for it.
 */
struct suspect find_late_in_samples(struct judging *judging)
{
    size_t count = judging->count;
    struct indicator waits = indicator_new(count), computes = indicator_new(count),
                     both = indicator_new(count);
    double *errors = allocate(count, sizeof *errors);

    for (size_t i = 0; i < count; i++) {
        computes.by[i] = judging->ranks->at[i].parts[RANK_COMPUTE];
        errors[i] = judging->ranks->at[i].compute_error;
    }
    free(weigh(computes, errors, judging));
    for (size_t i = 0; i < count; i++) {
        waits.by[i] = -judging->ranks->at[i].collectives;
        errors[i] = judging->ranks->at[i].collectives_error;
    }

    double *scores = weigh(waits, errors, judging), doubt = 3 * median_of(errors, count);
    for (size_t i = 0; i < count; i++)
        computes.is_sure[i] &= waits.by[i] + doubt >= computes.by[i] / 2;
    memcpy(both.by, waits.by, count * sizeof *both.by);
    add_host_samples(both, scores, judging);
    keep_outliers(computes, judging);
    keep_outliers(waits, judging);
    limit_to_own_time(waits, judging);
    limit_to_own_time(both, judging);
    take(judging, waits);
    take(judging, computes);
    take(judging, both);

    struct suspect suspect = suspect_of(waits, count);
    indicator_free(waits);
    indicator_free(computes);
    indicator_free(both);
    free(scores);
    free(errors);
    return suspect;
}
