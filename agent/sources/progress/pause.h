/*
 * Follows a process's present pause, judges whether the GPU is stuck in it, and sends it. One agent
 * thread at a time. Nothing here calls the driver.
 */
#pragma once

#include "agent/sources/progress/candidates.h"
#include "agent/sources/progress/host_threads.h"
#include "agent/sources/progress/site_stacks.h"

/* Set the first two, and leave the rest zero. */
struct pause {
    const struct source *source;
    struct site_stacks *stacks;

    bool has_been_idle; /* the GPU, at some moment of this collection */
    bool is_idle;       /* and only new work can change that */
    bool is_told;
    size_t busy_streams;
    uint64_t threads_due_ns;
    struct candidates candidates;
    struct host_threads threads;
    struct {
        struct gputap_pause fixed;
        struct gputap_candidate at[MOST_CANDIDATES];
    } message;
};

/* For a new collection. `is_late`: the GPU may have work already. */
void pause_begin(struct pause *pause, bool is_late);

/* Something has happened: ends any pause, and takes the next to begin now. */
void pause_end(struct pause *pause, uint64_t now);

/* Takes what the driver has said of the streams, or NULL if the worker is itself kept waiting
 * there. */
void pause_look(struct pause *pause, const struct stream_states *states, uint64_t now);

static inline uint64_t pause_age_ns(const struct pause *pause, uint64_t now)
{
    return now - MIN(pause->message.fixed.start_ns, now);
}

static inline bool is_known_busy(const struct pause *pause)
{
    return pause->message.fixed.flags & GPUTAP_PAUSE_IS_BUSY;
}

bool are_all_idle(const struct stream_states *states);
