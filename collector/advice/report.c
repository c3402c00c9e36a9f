#include "collector/advice/report.h"

#include "collector/advice/memory.h"
#include "collector/advice/throttled.h"
#include "collector/profile/process.h"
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

static void note_files(struct report *report)
{
    const struct profile *profile = report->estimate.profile;
    bool has_group = false;

    if (profile->files_left_out)
        vec_push(&report->notes,
                 format_text("%zu of the %zu files could not be read, and are left out.",
                             profile->files_left_out, profile->files));
    vec_each (process, &profile->processes)
        has_group |=
            profile->split &&
            process_label(profile, (uint32_t)(process - profile->processes.at), profile->split);
    if (profile->split && !has_group && strcmp(profile->split, "pid") != 0)
        vec_push(&report->notes,
                 format_text("No process has the label \"%s\" to split by.", profile->split));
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
    if (breakdown->unplaced_ns > least_ns)
        vec_push(&report->notes,
                 format_text(
                     "Inner modules may read too low: compiled kernels with %.0f%% of the GPU time "
                     "have no parameter that tells their module, and count under an outer one.",
                     percent_of(breakdown->unplaced_ns, gpu_ns)));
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

static char *unknown_in_samples(const struct utilization *use, bool has_all_ranks)
{
    if (use->peers_ns > use->idle_ns / 2)
        return format_text(
            "No kernel ran for %.0f%% of the time, mostly while the host was in a collective. %s",
            100 * idle_share(use),
            has_all_ranks
                ? "No one cause accounts for the rest."
                : "To see which rank it waits for, give gputap the recordings of them all.");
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

/* Time in collectives on the host is accounted for, but only where the ranks are side by side. */
static double explained_by_ranks(const struct report *report, uint32_t process, double ns)
{
    const struct jobs *jobs = &report->estimate.profile->jobs;

    vec_each (ranks, &report->ranks)
        if (jobs->of_process[process] == (uint32_t)(ranks->job - jobs->at))
            return ns;
    return 0;
}

static double peers_ns_of(const struct report *report, const struct concurrency *gpu)
{
    return explained_by_ranks(
        report, gpu->process,
        MAX(gpu->gaps[GAP_PEERS].ns, utilization_of(&report->uses, gpu->process)->peers_ns));
}

static void find_unknowns(struct report *report, const struct concurrencies *gpus)
{
    const struct profile *profile = report->estimate.profile;

    vec_each (gpu, gpus)
        if (gpu->busy_ns &&
            gpu->level_ns[0] - peers_ns_of(report, gpu) >
                IDLE_TO_EXPLAIN * span_length(gpu->extent) &&
            !has_finding(&report->findings, gpu->process, gpu->device))
            vec_push(&report->unknowns,
                     (struct unknown){gpu->process, gpu->device, unknown_in_timeline(gpu)});
    vec_each (use, &report->uses) {
        if (profile->processes.at[use->process].flags & PROCESS_TIMELINE || !use->is_idle_known)
            continue;

        double explained_ns = explained_by_ranks(report, use->process, use->peers_ns);
        if (use->idle_ns - explained_ns > IDLE_TO_EXPLAIN * use->observed_ns &&
            !has_finding(&report->findings, use->process, NO_ID))
            vec_push(
                &report->unknowns,
                (struct unknown){use->process, NO_ID, unknown_in_samples(use, explained_ns > 0)});
    }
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
    collectives_compute(&report->collectives, &report->estimate);
    ranks_compute(&report->ranks, &report->estimate, &report->collectives, &report->uses, gpus);
    stragglers_find(&report->jobs, &report->findings, &report->estimate, gpus, &report->ranks);
    stuck_find(&report->findings, &report->pauses, &report->estimate);
    find_unknowns(report, gpus); /* which the findings after this do not explain */
    memory_find(&report->findings, profile);
    throttled_find(&report->findings, profile, &report->hardware, &report->uses);
    findings_sort(&report->findings, profile);
    concurrency_free(&steady);
    free(spans);
}

void report_compute(struct report *report, const struct profile *profile)
{
    *report = (struct report){0};
    estimate_compute(&report->estimate, profile);
    breakdown_compute(&report->breakdown, &report->estimate);
    concurrency_compute(&report->gpus, profile, NULL);
    notes_compute(&report->notes, &report->estimate);
    gpu_uses_compute(&report->hardware, profile, &report->notes);
    bounds_compute(&report->bounds, profile, &report->notes);
    judge(report, profile);
    note_files(report);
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
    vec_free(&report->pauses);
    findings_free(&report->findings);
    job_verdicts_free(&report->jobs);
    ranks_free(&report->ranks);
    collectives_free(&report->collectives);
    utilization_free(&report->uses);
    gpu_uses_free(&report->hardware);
    bounds_free(&report->bounds);
    concurrency_free(&report->gpus);
    breakdown_free(&report->breakdown);
    estimate_free(&report->estimate);
}
