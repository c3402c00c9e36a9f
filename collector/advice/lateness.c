#include "collector/advice/lateness.h"

#include <math.h>

#include "collector/advice/late_in_samples.h"
#include "collector/advice/late_in_steps.h"
#include "collector/advice/steadiness.h"
#include "collector/util/statistics.h"

#define LEAST_OF_OWN 0.03 /* of the time that a typical rank needs for itself */
#define LEAST_OF_STEP 0.01
#define LEAST_ON_HOST 0.1     /* of the step, where the host's scheduler has a say in who is last */
#define LEAST_BRIEF_GAIN 0.05 /* where there are only one or two steps */
#define NOTABLE_WAITING 0.03

const char *const verdict_names[VERDICTS] = {"independent", "balanced", "wandering", "unsure",
                                             "straggler"};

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
    bool has_nccl = false;

    for (size_t i = 0; i < ranks->count; i++) {
        own[i] = own_share(&ranks->at[i]);
        has_nccl |= uses_nccl(ranks->at[i].use);
    }

    double least =
        MAX(LEAST_OF_OWN * median_of(own, ranks->count), has_nccl ? LEAST_OF_STEP : LEAST_ON_HOST);
    free(own);
    return least;
}

static int compare_places(const void *left, const void *right, void *by)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

    return ORDER(((const double *)by)[b], ((const double *)by)[a]) ?: ORDER(a, b);
}

static void note_suspect(struct lateness *lateness, struct suspect suspect, double least)
{
    if (suspect.by < MAX(least, lateness->waiting))
        return;
    lateness->verdict = VERDICT_UNSURE;
    lateness->by = suspect.by;
    vec_push(&lateness->late, suspect.place);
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
    lateness->gain = lateness->steps ? MIN(gain_in_steps(judging), lateness->by) : lateness->by;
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
    lateness->is_brief = lateness->steps && are_too_few_steps(lateness->steps, ranks->count);
    if (lateness->steps)
        find_late_in_steps(&judging);
    else
        note_suspect(lateness, find_late_in_samples(&judging), judging.least);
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
