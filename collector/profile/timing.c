#include "collector/profile/timing.h"

#include <inttypes.h>

#define COARSE_PERCENT 5
#define COARSE_MEANING                                                                             \
    "Short kernels may be microseconds off, and graphs are not split into kernels."

enum {
    MOST_PROCESSES_NOTED = 4
};

char *timing_describe(const struct estimate *estimate)
{
    const double *ns = estimate->timing_ns;
    uint64_t visits = amount_of(&estimate->profile->counters, "visits");

    if (ns[GPUTAP_CALIBRATED] > 0 && visits)
        return format_text("Timed by CUDA events, calibrated in %" PRIu64 " visit%s of CUPTI",
                           visits, visits == 1 ? "" : "s");
    if (ns[GPUTAP_CALIBRATED] > 0)
        return format_text("Timed by CUDA events, calibrated by CUPTI");
    if (ns[GPUTAP_EVENTS_ONLY] > 0)
        return format_text("Timed by CUDA events alone%s",
                           ns[GPUTAP_TRACED] > 0 ? ", and in part by CUPTI" : "");
    return NULL;
}

struct process_tracing timing_of_process(const struct profile *profile,
                                         const struct profiled_process *process)
{
    enum tracing_mode mode = tracing_mode_of(process->flags);

    if (mode == TRACED_BY_VISITS && process->flags & PROCESS_WAS_COARSE)
        mode = TRACED_BY_EVENTS;

    uint32_t note = mode == TRACED_BY_EVENTS ? process->coarse_note : process->note;
    return (struct process_tracing){mode, note ? profile_text(profile, note) : NULL};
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
    return format_text(
        "Coarser profile: PID %u was timed by CUDA events alone%s%s%s. " COARSE_MEANING,
        process->pid, process->flags & GPUTAP_COARSE ? "" : " for a time",
        because(process->coarse_note), profile_text(profile, process->coarse_note));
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
        vec_push(notes, format_text("%s %zu more.", rest, count - MOST_PROCESSES_NOTED));
    return count;
}

void timing_add_notes(struct notes *notes, const struct estimate *estimate)
{
    const struct profile *profile = estimate->profile;
    double percent = percent_of(estimate->timing_ns[GPUTAP_EVENTS_ONLY], estimate->gpu_ns.value);

    if (!note_each(notes, profile, coarse_note, "The profile is also coarser for") &&
        percent > COARSE_PERCENT)
        vec_push(
            notes,
            format_text("Coarser profile: %.0f%% of the GPU time comes from CUDA events "
                        "alone, because no visit of CUPTI has seen those launches. " COARSE_MEANING,
                        percent));
    note_each(notes, profile, presence_note, "CUPTI also stays in");
}
