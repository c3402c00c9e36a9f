#include "collector/advice/report.h"

void report_compute(struct report *report, const struct profile *profile)
{
    *report = (struct report){0};
    estimate_compute(&report->estimate, profile);
    concurrency_compute(&report->gpus, profile);
    findings_compute(&report->findings, &report->estimate, &report->gpus);
    notes_compute(&report->notes, &report->estimate);
}

void report_free(struct report *report)
{
    notes_free(&report->notes);
    findings_free(&report->findings);
    concurrency_free(&report->gpus);
    estimate_free(&report->estimate);
}
