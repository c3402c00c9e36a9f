/*
 * Times a launch without CUPTI, by a CUDA event before it and one after it in its stream. Neither
 * the launching thread nor the GPU ever waits for one.
 *
 * The launching thread starts and stops a stopwatch. The worker then reads and frees it.
 */
#pragma once

#include <gputap/messages.h>

#include "agent/base/history.h"
#include "agent/base/launch.h"

enum stopwatch_state {
    STOPWATCH_RUNNING,
    STOPWATCH_READ,
    STOPWATCH_BLANK, /* it had no events, or they were lost with their context */
};

struct stopwatch {
    struct gputap_kernel launched; /* the device, the stream and an eager launch's geometry */
    uint64_t elapsed_ns;           /* between the events on the GPU, once it has been read */
    uint64_t host_ns;              /* between the calls that recorded them */
    bool was_idle;                 /* the stream, so that `elapsed_ns` includes the host's delays */
    bool is_noted;                 /* for the reader to set, once it has seen the end */

    /* The rest is private. Events stay with a stopwatch from one use to the next. */
    enum stopwatch_state state;
    unsigned generation;
    void *context, *events[2];
};

/* Worker only, once. */
int stopwatches_init(void);

/* NULL while a context is ending, or if all are in use, which is counted.
 * Without `uses_events` it only describes the launch. */
struct stopwatch *stopwatch_start(const struct launch *launch, bool uses_events);
void stopwatch_stop(struct stopwatch *stopwatch, const struct launch *launch, bool has_run);

/* Worker only. None waits. The second is for a stopwatch that is still running. */
enum stopwatch_state stopwatch_read(struct stopwatch *stopwatch);
enum launch_stage stopwatch_stage(struct stopwatch *stopwatch);
void stopwatch_free(struct stopwatch *stopwatch);

/*
 * Between contexts_begin_ending and contexts_finish_ending: reads those that have finished, and
 * lets go of all events. Without `is_alone` other threads may be using them, and they are only
 * forgotten.
 */
void stopwatches_drop_events(bool is_alone);
