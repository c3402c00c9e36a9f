/* Says how a profile and each of its processes were timed. */
#pragma once

#include "collector/profile/estimate.h"

/* A line for a report's heading, which the caller frees; NULL if CUPTI traced every sample. */
char *timing_describe(const struct estimate *estimate);

struct process_tracing {
    enum tracing_mode mode;
    const char *note; /* the agent's reason, or NULL */
};

/* Over a recording, a process that was ever coarse counts as that, unless it became resident. */
struct process_tracing timing_of_process(const struct profile *profile,
                                         const struct profiled_process *process);
