/*
 * Finds the launches that the GPU may be at, from the threads' histories: in each busy stream,
 * those after the last that is known to have finished, and before the first that is known to be
 * queued. One agent thread at a time.
 */
#pragma once

#include <gputap/pauses.h>

#include "agent/front/streams.h"
#include "agent/sources/source.h"

enum {
    MOST_CANDIDATES = 256
};

/* The source's part of a thread's slot. */
struct watched_thread {
    uint64_t first_launch; /* of this collection */
    uint32_t waits;        /* that it had begun at the last look */
};

struct candidates {
    uint32_t launches, untimed_launches;
    double usual_ns;  /* that the timed ones take */
    bool has_backlog; /* launches from before the collection may be ahead of them */
    size_t count;
    struct candidate_site {
        const struct site *site;
        uint32_t launches;
        bool has_started;
    } at[MOST_CANDIDATES];

    void *streams[HISTORY_LAUNCHES]; /* working space: of each launch in one history */
};

void candidates_find(struct candidates *candidates, size_t thread_offset,
                     const struct stream_states *states);
