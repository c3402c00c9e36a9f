#include "collector/advice/report.h"

#include "collector/util/units.h"

#define WORTH_A_NOTE 0.2 /* of the GPU time */
#define IDLE_TO_EXPLAIN 0.2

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

static void note_breakdown(struct report *report)
{
    const struct breakdown *breakdown = &report->breakdown;
    const struct profile *profile = report->estimate.profile;
    double gpu_ns = report->estimate.gpu_ns.value, least_ns = WORTH_A_NOTE * gpu_ns;

    if (breakdown->guessed_ns > least_ns)
        vec_push(
            &report->notes,
            format_text("Modules are missing for %.0f%% of the GPU time. A timeline needs a few "
                        "steps of a steady loop to tell them apart.",
                        percent_of(breakdown->guessed_ns, gpu_ns)));
    else if (breakdown->unjoined_ns > least_ns && profile_has_flag(profile, GPUTAP_UNKNOWN_PYTORCH))
        vec_push(&report->notes,
                 format_text("Backward kernels have no forward line or module, because the agent "
                             "does not know this build of PyTorch."));
    else if (breakdown->unjoined_ns > least_ns && breakdown->modules.count)
        vec_push(&report->notes,
                 format_text("Backward kernels with %.0f%% of the GPU time have no forward line or "
                             "module. That needs a few steps of a steady loop: record for longer.",
                             percent_of(breakdown->unjoined_ns, gpu_ns)));
}

static char *unknown_in_timeline(const struct concurrency *gpu)
{
    enum gap_cause most = GAP_QUEUED;

    for (enum gap_cause cause = 0; cause < GAP_CAUSES; cause++)
        most = gpu->gaps[cause].ns > gpu->gaps[most].ns ? cause : most;
    return format_text(
        "It was idle for %.0f%% of the time, most of all while the host was %s. None of the causes "
        "that gputap has a cure for accounts for that. The longest gaps say where to look.",
        100 - percent_of(gpu->busy_ns, span_length(gpu->extent)), gap_names[most].text);
}

static char *unknown_in_samples(const struct utilization *use)
{
    return format_text("No kernel ran for %.0f%% of the time, and %s. A timeline would show why: "
                       "gputap record --timeline.",
                       100 * idle_share(use),
                       use->sampled_idle_ns < use->idle_ns / 2
                           ? "host samples saw little of that. The GPU may have been copying, or "
                             "the agent could not ask it"
                           : "no one cause accounts for much of that");
}

static bool has_finding(const struct findings *findings, uint32_t process, uint32_t device)
{
    vec_each (finding, findings)
        if (finding->process == process && (device == NO_ID || finding->device == device))
            return true;
    return false;
}

static void find_unknowns(struct report *report, const struct concurrencies *gpus)
{
    const struct profile *profile = report->estimate.profile;

    vec_each (gpu, gpus)
        if (gpu->busy_ns && gpu->busy_ns < (1 - IDLE_TO_EXPLAIN) * span_length(gpu->extent) &&
            !has_finding(&report->findings, gpu->process, gpu->device))
            vec_push(&report->unknowns,
                     (struct unknown){gpu->process, gpu->device, unknown_in_timeline(gpu)});
    vec_each (use, &report->uses)
        if (!(profile->processes.at[use->process].flags & PROCESS_TIMELINE) && use->is_idle_known &&
            idle_share(use) > IDLE_TO_EXPLAIN &&
            !has_finding(&report->findings, use->process, NO_ID))
            vec_push(&report->unknowns,
                     (struct unknown){use->process, NO_ID, unknown_in_samples(use)});
}

/* A warm-up would drown the findings of the loop after it. */
static void judge(struct report *report, const struct profile *profile)
{
    struct span *spans = steady_spans(profile);
    struct concurrencies steady = {0};
    const struct concurrencies *gpus = spans ? &steady : &report->gpus;

    if (spans)
        concurrency_compute(&steady, profile, spans);
    utilization_compute(&report->uses, &report->estimate, gpus);
    findings_compute(&report->findings, &report->estimate, gpus, &report->uses);
    find_unknowns(report, gpus);
    concurrency_free(&steady);
    free(spans);
}

void report_compute(struct report *report, const struct profile *profile)
{
    *report = (struct report){0};
    estimate_compute(&report->estimate, profile);
    breakdown_compute(&report->breakdown, &report->estimate);
    concurrency_compute(&report->gpus, profile, NULL);
    judge(report, profile);
    notes_compute(&report->notes, &report->estimate);
    if (!profile->by_process)
        note_breakdown(report);
    report->estimate.whole_ns = report->estimate.gpu_ns.value;
    if (profile->all_kernels)
        take_whole_from(report, profile->all_kernels);
}

void report_free(struct report *report)
{
    vec_each (unknown, &report->unknowns)
        free(unknown->evidence);
    vec_free(&report->unknowns);
    notes_free(&report->notes);
    findings_free(&report->findings);
    utilization_free(&report->uses);
    concurrency_free(&report->gpus);
    breakdown_free(&report->breakdown);
    estimate_free(&report->estimate);
}
