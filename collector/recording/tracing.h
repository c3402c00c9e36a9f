/* How a process is traced and how a sample was timed, under the names that every output uses. */
#pragma once

#include "collector/recording/format.h"

enum tracing_mode {
    TRACED_BY_VISITS,
    TRACED_RESIDENT,
    TRACED_BY_EVENTS,
    TRACING_MODES
};

enum {
    TIMINGS = GPUTAP_EVENTS_ONLY + 1
};

/* `flags` are a process's. */
static inline enum tracing_mode tracing_mode_of(uint32_t flags)
{
    if (flags & GPUTAP_COARSE)
        return TRACED_BY_EVENTS;
    return flags & GPUTAP_RESIDENT || !(flags & PROCESS_HAS_FRONT) ? TRACED_RESIDENT
                                                                   : TRACED_BY_VISITS;
}

static inline const char *tracing_mode_name(enum tracing_mode mode)
{
    static const char *const names[TRACING_MODES] = {"visits", "resident", "events-only"};
    return names[mode];
}

/* A later release's way of timing is given the least trust. */
static inline enum gputap_timing known_timing(uint64_t number)
{
    return number < TIMINGS ? (enum gputap_timing)number : GPUTAP_EVENTS_ONLY;
}

static inline const char *timing_name(enum gputap_timing timing)
{
    static const char *const names[TIMINGS] = {"traced", "calibrated", "events_only"};
    return names[timing];
}
