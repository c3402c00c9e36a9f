#include "collector/profile/notes.h"

#include "collector/import/convert.h"
#include "collector/profile/stacks.h"
#include "common/cupti_quirks.h"

#define NOTE(...) vec_push(notes, format_text(__VA_ARGS__))

#define NO_SAFE_MOMENT                                                                             \
    "no safe moment came to start CUPTI. The program stayed inside a driver call or a stream "     \
    "capture, or its GPU never went idle. Record for longer, with -d."

#define COARSE_PERCENT 5
#define LONG_KERNEL_NS 200e3
#define COARSE_MEANING                                                                             \
    "Short kernels may be microseconds off, and graphs are not split into kernels."

enum {
    MAX_FAULTS_NOTED = 8,
    MOST_PROCESSES_NOTED = 4,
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

static const char *because(uint32_t note)
{
    return note ? ", because " : "";
}

static char *coarse_note(const struct profile *profile, const struct profiled_process *process)
{
    /* A live view is about the present. */
    if (!(process->flags & (profile->by_process ? GPUTAP_COARSE : PROCESS_WAS_COARSE)))
        return NULL;

    bool has_visited = process->leaked_bytes;
    return format_text(
        "Coarser profile: PID %u %s%s%s%s. %s" COARSE_MEANING, process->pid,
        has_visited ? "could make no further visit" : "was timed by CUDA events alone",
        process->flags & GPUTAP_COARSE ? "" : " for a time", because(process->coarse_note),
        profile_text(profile, process->coarse_note),
        has_visited ? "What no visit has seen was timed by CUDA events alone. " : "");
}

static char *presence_note(const struct profile *profile, const struct profiled_process *process)
{
    const char *reason = profile_text(profile, process->note);

    if (process->flags & GPUTAP_STAYING)
        return format_text("CUPTI could not safely leave PID %u after a visit%s%s. The program "
                           "pays for its presence until it can.",
                           process->pid, because(process->note), reason);
    if (process->flags & GPUTAP_RESIDENT && process->note)
        return format_text("CUPTI is resident in PID %u, because %s. The program pays for its "
                           "presence until it ends.",
                           process->pid, reason);
    return NULL;
}

static char *python_note(const struct profile *profile, const struct profiled_process *process)
{
    (void)profile;
    if (!(process->flags & GPUTAP_UNKNOWN_PYTHON))
        return NULL;
    return format_text("The stacks of PID %u have no Python frames, because its agent cannot read "
                       "that version or build of CPython; docs/agent.md lists those that it can.",
                       process->pid);
}

static char *contexts_note(const struct profile *profile, const struct profiled_process *process)
{
    (void)profile;
    if (!(process->flags & GPUTAP_SEVERAL_CONTEXTS))
        return NULL;
    return format_text("Shared GPU: PID %u launches in several contexts of one GPU. " TURNS_MEANING,
                       process->pid);
}

/* Returns how many processes have such a note. `rest` begins the sentence for those left out. */
static size_t note_each(struct notes *notes, const struct profile *profile,
                        char *(*note_of)(const struct profile *, const struct profiled_process *),
                        const char *rest)
{
    size_t count = 0;

    vec_each (process, &profile->processes) {
        bool is_shown = process->kept && (!profile->by_process || process->counts.seconds > 0);
        char *note = is_shown ? note_of(profile, process) : NULL;

        if (note && count++ < MOST_PROCESSES_NOTED)
            vec_push(notes, note);
        else
            free(note);
    }
    if (count > MOST_PROCESSES_NOTED)
        NOTE("%s %zu more.", rest, count - MOST_PROCESSES_NOTED);
    return count;
}

/* Events alone time a long kernel well enough. */
static double coarse_ns(const struct estimate *estimate)
{
    double ns = 0;

    vec_each (row, &estimate->kernels)
        if ((row->eager_launches && row->mean_ns.value < LONG_KERNEL_NS) ||
            strcmp(row->name, GPUTAP_WHOLE_GRAPH) == 0)
            ns += row->timing_ns[GPUTAP_EVENTS_ONLY];
    return ns;
}

static void note_timing(struct notes *notes, const struct estimate *estimate)
{
    const struct profile *profile = estimate->profile;
    double percent = percent_of(coarse_ns(estimate), estimate->gpu_ns.value);

    if (!note_each(notes, profile, coarse_note, "The profile is also coarser for") &&
        percent > COARSE_PERCENT)
        NOTE("Coarser profile: %.0f%% of the GPU time comes from CUDA events "
             "alone, because no visit of CUPTI has seen those launches. " COARSE_MEANING,
             percent);
    note_each(notes, profile, presence_note, "CUPTI also stays in");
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

static char *ending_note(const struct profile *profile, const struct profiled_process *process)
{
    (void)profile;
    if (!(process->flags & PROCESS_ENDED_ABRUPTLY))
        return NULL;
    return format_text(
        "PID %u ended abruptly: it was killed, crashed or skipped its exit handlers. %s",
        process->pid,
        lacks_its_end(process) ? "Its last 0.1 s of launches is missing."
                               : "All its launches are counted, but the last ones were not timed.");
}

static void note_endings(struct notes *notes, const struct profile *profile)
{
    if (profile->exit.signal)
        NOTE("The command was ended by signal %u.", profile->exit.signal);
    else if (profile->exit.code)
        NOTE("The command exited with status %u.", profile->exit.code);
    note_each(notes, profile, ending_note, "An abrupt end also came to");
    for (size_t i = 0; i < MIN(profile->missed.count, MOST_PROCESSES_NOTED); i++)
        NOTE("Not profiled: %s (PID %u) loaded CUDA, but had lost CUDA_INJECTION64_PATH from its "
             "environment. Have its parent pass that on, and the GPUTAP_ variables.",
             profile_text(profile, profile->missed.at[i].name), profile->missed.at[i].pid);
    if (profile->missed.count > MOST_PROCESSES_NOTED)
        NOTE("Nor were %zu more.", profile->missed.count - MOST_PROCESSES_NOTED);
}

static void note_untimed(struct notes *notes, const struct estimate *estimate)
{
    double kernels = 0, graphs = 0, pooled = 0;

    vec_each (row, &estimate->kernels)
        kernels += row->untimed_launches;
    vec_each (graph, &estimate->graphs)
        *(graph->is_left_out ? &graphs : &pooled) += graph->samples ? 0 : graph->launches;
    if (pooled >= 0.5)
        NOTE("%.0f launches of short-lived graphs that were never timed are taken to be like those "
             "that were.",
             pooled);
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
        NOTE("No process initialized CUDA with the agent loaded, or the program was stopped. "
             "`gputap doctor` may say why.");
    else if (profile_has_flag(estimate->profile, PROCESS_IMPORTED) && estimate->profile->ended &&
             !estimate->profile->timeline.operations.count)
        NOTE("The trace holds no GPU work. If the program used a GPU, add ProfilerActivity.CUDA to "
             "the profiler's activities.");
    else if (filter_is_set(estimate->profile->filter))
        NOTE("No kernel matches the filters.");
    else if (!profile_has_flag(estimate->profile, PROCESS_STARTING))
        NOTE("No kernel was seen.");
}

static void note_trace(struct notes *notes, const struct estimate *estimate)
{
    unsigned long long unseen = amount_of(&estimate->profile->counters, KERNELS_WITHOUT_LAUNCH);
    bool has_lines = false;

    vec_each (path, &estimate->paths)
        has_lines |= stack_has_kind(estimate->profile, path->stack, GPUTAP_FRAME_PYTHON);
    NOTE("Read from a trace of torch.profiler's, whose own cost is part of the host's time.%s",
         has_lines || !estimate->paths.count
             ? ""
             : " It has no Python lines or modules, which need with_stack=True.");
    if (unseen)
        NOTE("The trace lacks the launches of %llu kernel%s, which count%s but %s no stack.",
             unseen, unseen == 1 ? "" : "s", unseen == 1 ? "s" : "", unseen == 1 ? "has" : "have");
}

void notes_compute(struct notes *notes, const struct estimate *estimate)
{
    const struct profile *profile = estimate->profile;

    if (profile_has_flag(profile, GPUTAP_SIMULATED))
        NOTE(SIMULATED_NOTE);
    if (profile_has_flag(profile, PROCESS_UNWEIGHTED))
        NOTE("Unweighted: provider parcagpu gives no launch counts, so launches and times cover "
             "the sampled launches alone, not the whole run.");
    if (profile_has_flag(profile, PROCESS_IMPORTED))
        note_trace(notes, estimate);
    note_processes(notes, estimate);
    note_timing(notes, estimate);
    note_each(notes, profile, contexts_note, "Contexts also share a GPU in");
    note_each(notes, profile, python_note, "Python frames are also missing in");
    if (profile_has_flag(profile, GPUTAP_LEAKING))
        NOTE(
            "CUPTI is probably leaking 32 bytes of the program's memory at each launch. For a long "
            "run, start profiling only after the program has made its graphs: see docs/safety.md.");
    if (profile->by_process) /* a live view, which is not over yet */
        return;
    note_start(notes, profile);
    if (!profile->ended)
        NOTE("The recording is cut short or damaged; this is the part that could be read.");
    note_endings(notes, profile);
    note_untimed(notes, estimate);
    if (estimate->is_rough)
        NOTE("Rough total: the samples are few for how much the launches vary, so it may be over "
             "10%% out, and more often than its interval says. Record for longer, or with --all.");
    else if (estimate->has_rough_end)
        NOTE("Rough total: the last launches before the abrupt end are taken to be like earlier "
             "ones. If they were slower, the total may be over 10%% too low.");
    note_losses(notes, estimate);
    note_emptiness(notes, estimate);
}

void notes_free(struct notes *notes)
{
    vec_each (note, notes)
        free(*note);
    vec_free(notes);
}
