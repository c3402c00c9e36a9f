#include "collector/profile/notes.h"

#include "collector/profile/timing.h"
#include "common/cupti_quirks.h"

#define NOTE(...) vec_push(notes, format_text(__VA_ARGS__))

#define NO_SAFE_MOMENT                                                                             \
    "no safe moment came to start CUPTI. The program stayed inside a driver call or a stream "     \
    "capture, or its GPU never went idle. Record for longer, with -d."

enum {
    MAX_FAULTS_NOTED = 8
};

static void note_processes(struct notes *notes, const struct estimate *estimate)
{
    const struct profile *profile = estimate->profile;

    uint32_t continuous_version = 0, faults = 0, pc_problems = 0;
    char version[32];

    vec_each (process, &profile->processes) {
        if (!process->kept)
            continue;
        if (process->off_reason && faults++ < MAX_FAULTS_NOTED)
            NOTE("Profiling went off in PID %u: %s", process->pid,
                 profile_text(profile, process->off_reason));
        if (process->pc_problem && pc_problems++ < MAX_FAULTS_NOTED)
            NOTE("In PID %u, %s", process->pid, profile_text(profile, process->pc_problem));
        if (process->flags & GPUTAP_CONTINUOUS)
            continuous_version = process->cupti_version;
    }
    if (faults > MAX_FAULTS_NOTED)
        NOTE("Profiling went off in %u more processes.", faults - MAX_FAULTS_NOTED);
    if (continuous_version)
        NOTE("CUPTI %s traced every kernel, which the overhead budget cannot limit.%s",
             cupti_version_name(continuous_version, version),
             cupti_has_quirk(continuous_version, QUIRK_CANNOT_STOP_TRACING)
                 ? " It goes on doing so until the program ends; CUPTI 13.0 Update 1 and later "
                   "trace only picked launches."
                 : "");
}

static void note_start(struct notes *notes, const struct profile *profile)
{
    bool is_blocked =
        profile_has_flag(profile, PROCESS_TIMELINE) && profile_has_flag(profile, GPUTAP_BLOCKED);

    if (profile_has_flag(profile, GPUTAP_DELAYED))
        NOTE("The program is still within the delay that its GPUTAP_START sets. Try again later.");
    else if (is_blocked)
        NOTE("The timeline never began: " NO_SAFE_MOMENT);
    else if (profile_has_flag(profile, GPUTAP_WAITING))
        NOTE("Tracing is still waiting: " NO_SAFE_MOMENT);
    else if (profile_has_flag(profile, PROCESS_STARTING))
        NOTE("The agent did not finish starting in time. Try again, or record for longer.");
}

static void note_untimed(struct notes *notes, const struct estimate *estimate)
{
    double kernels = 0, graphs = 0;

    vec_each (row, &estimate->kernels)
        kernels += row->untimed_launches;
    vec_each (graph, &estimate->graphs)
        graphs += graph->samples ? 0 : graph->launches;
    if (kernels >= 0.5 || graphs >= 0.5)
        NOTE("Counted but never timed, and so missing from the times: %.0f kernel and %.0f graph "
             "launches. Record for longer, or with --all.",
             kernels, graphs);
}

static void note_losses(struct notes *notes, const struct estimate *estimate)
{
    const struct profile *profile = estimate->profile;
    double named = 0;

    if (profile_has_flag(profile, PROCESS_TIMELINE) && profile_loss(profile, "ring_full_events"))
        NOTE("Parts of the timeline were lost, so some of its gaps are not real.");
    table_each (id, &profile->pcs)
        named += *(const double *)table_value(&profile->pcs, id);
    if ((double)profile_loss(profile, "pc_unattributed_samples") > named / 20)
        NOTE("CUPTI could not name the code of many PC samples. It cannot in a graph that was made "
             "before PC sampling first ran; `gputap record --pc -- COMMAND` avoids that.");
}

static void note_emptiness(struct notes *notes, const struct estimate *estimate)
{
    if (estimate->kernels.count || estimate->graphs.count)
        return;
    if (!estimate->profile->processes.count)
        NOTE("No process initialized CUDA with the agent loaded. `gputap doctor` may say why.");
    else if (filter_is_set(estimate->profile->filter))
        NOTE("No kernel matches the filters.");
    else if (!profile_has_flag(estimate->profile, PROCESS_STARTING))
        NOTE("No kernel was seen.");
}

void notes_compute(struct notes *notes, const struct estimate *estimate)
{
    const struct profile *profile = estimate->profile;

    if (profile_has_flag(profile, GPUTAP_SIMULATED))
        NOTE(SIMULATED_NOTE);
    if (profile_has_flag(profile, PROCESS_UNWEIGHTED))
        NOTE("Unweighted: provider parcagpu gives no launch counts, so launches and times cover "
             "the sampled launches alone, not the whole run.");
    note_processes(notes, estimate);
    timing_add_notes(notes, estimate);
    if (profile_has_flag(profile, GPUTAP_LEAKING))
        NOTE(
            "CUPTI is probably leaking 32 bytes of the program's memory at each launch. For a long "
            "run, start profiling only after the program has made its graphs: see docs/safety.md.");
    if (profile->by_process) /* a live view, which is not over yet */
        return;
    note_start(notes, profile);
    if (!profile->ended)
        NOTE("The recording is cut short or damaged; this is the part that could be read.");
    note_untimed(notes, estimate);
    note_losses(notes, estimate);
    note_emptiness(notes, estimate);
}

void notes_free(struct notes *notes)
{
    vec_each (note, notes)
        free(*note);
    vec_free(notes);
}
