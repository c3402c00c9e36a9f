#include "collector/profile/timing.h"

#include <inttypes.h>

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
