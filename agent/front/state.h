/*
 * The front's state, for the files of this folder.
 *
 * Lock order: the barrier, then graph_lock, then the contexts, then the streams, then the driver's
 * own locks.
 */
#pragma once

#include <pthread.h>

#include "agent/base/threads.h"

enum front_mode {
    FRONT_OFF,      /* a stub that is still pointed to passes its call straight on */
    FRONT_COUNTING, /* the front reports launches */
    FRONT_VISITED,  /* CUPTI does, and graph calls run one at a time */
};

struct front {
    _Atomic enum front_mode mode;
    size_t thread_offset; /* of a struct front_thread */
    struct launch_listener listener;
    void (*before_exit)(void);

    /* When the front was placed or a context ended, if nothing has been launched since; or 0. */
    _Atomic uint64_t starting_since_ns;

    atomic_bool has_seen_launch; /* outside a capture, since the front was placed */
    atomic_bool has_handed_out;  /* a look-up has returned a stub since the last pass */
    atomic_bool has_stray;       /* a thread without a slot has called, and cannot be held */
    atomic_bool has_other_tool;
    atomic_bool is_cupti_ours;
    void *_Atomic visited_cupti; /* its handle from dlopen, once it has been started */

    /* CUPTI crashes if two threads make, launch or destroy graphs at once. */
    pthread_mutex_t graph_lock;
};

/* The front's part of a thread's slot. */
struct front_thread {
    /* Streams that were not capturing at the value `epoch` of captures.epoch. */
    unsigned epoch;
    void *uncaptured[4];

    bool has_graph_lock;
    bool is_in_launch;  /* which has begun and not ended; then `launch` has it */
    bool is_in_capture; /* likewise, a kernel's launch into a stream capture */
    struct cupti_geometry geometry;
    struct launch launch;
    struct launch_counts before_wait;
};

extern struct front front;
