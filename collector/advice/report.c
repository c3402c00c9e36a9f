#include "collector/advice/report.h"

#include "collector/util/units.h"

/* --kernel picks rows of the table, and must not change their shares. */
static void take_whole_from(struct report *report, const struct profile *all_kernels)
{
    struct estimate *estimate = &report->estimate, all;

    estimate_compute(&all, all_kernels);
    estimate->whole_ns = all.gpu_ns.value;
    if (estimate->kernels.count)
        vec_push(&report->notes,
                 format_text("Only the kernels that match are shown. They have %.1f%% of the %s of "
                             "all kernels, and shares are of that.",
                             percent_of(estimate->gpu_ns.value, all.gpu_ns.value),
                             as_time(all.gpu_ns.value).text));
    estimate_free(&all);
}

void report_compute(struct report *report, const struct profile *profile)
{
    *report = (struct report){0};
    estimate_compute(&report->estimate, profile);
    concurrency_compute(&report->gpus, profile);
    findings_compute(&report->findings, &report->estimate, &report->gpus);
    notes_compute(&report->notes, &report->estimate);
    report->estimate.whole_ns = report->estimate.gpu_ns.value;
    if (profile->all_kernels)
        take_whole_from(report, profile->all_kernels);
}

void report_free(struct report *report)
{
    notes_free(&report->notes);
    findings_free(&report->findings);
    concurrency_free(&report->gpus);
    estimate_free(&report->estimate);
}
