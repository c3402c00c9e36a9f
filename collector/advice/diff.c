#include "collector/advice/diff.h"

void diff_init(struct diff *diff, const char *const titles[static 2],
               const struct filter filters[static 2])
{
    *diff = (struct diff){.titles = {titles[0], titles[1]}};
    for (int side = 0; side < 2; side++) {
        diff->profiles[side].filter = &filters[side];
        profile_init(&diff->profiles[side]);
    }
}

void diff_free(struct diff *diff)
{
    comparison_free(&diff->comparison);
    for (int side = 0; side < 2; side++) {
        if (diff->sides[side].estimate)
            report_free(&diff->reports[side]);
        profile_free(&diff->profiles[side]);
    }
}

static struct side side_of(const struct report *report)
{
    const struct utilization *use = report->uses.at;

    if (!report->uses.count || !use->steps)
        return (struct side){.estimate = &report->estimate};
    return (struct side){
        &report->estimate, {mean_step_ns(use), step_margin(use->steps)}, use->step_count};
}

bool diff_compute(struct diff *diff, struct optional measure)
{
    bool are_whole = diff->profiles[0].flags & diff->profiles[1].flags & RECORDING_WHOLE_COMMAND;
    enum measure chosen = measure.is_set ? (enum measure)measure.value
                          : are_whole    ? BY_TOTAL
                                         : BY_MEAN;

    for (int side = 0; side < 2; side++) {
        report_compute(&diff->reports[side], &diff->profiles[side]);
        diff->sides[side] = side_of(&diff->reports[side]);
    }
    if (chosen == BY_STEP && !diff_has_steps(diff))
        return false;
    compare(&diff->comparison, diff->sides, chosen);
    if (diff_has_steps(diff) && !measure.is_set && !comparison_has_verdict(&diff->comparison)) {
        comparison_free(&diff->comparison);
        compare(&diff->comparison, diff->sides, BY_STEP);
    }
    return true;
}
