/* SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only */
/*
 * The messages about a pause: a time in which a process gives the GPU no work, and none of its work
 * is seen to end. docs/incidents.md explains them. The rules of <gputap/messages.h> hold. Times are
 * CLOCK_MONOTONIC.
 */
#ifndef GPUTAP_PAUSES_H
#define GPUTAP_PAUSES_H

#include <gputap/messages.h>

enum gputap_pause_flag {
    GPUTAP_PAUSE_IS_BUSY = 1 << 0,   /* the GPU has unfinished work of the process's */
    GPUTAP_PAUSE_IS_STUCK = 1 << 1,  /* and has had it for far longer than it should take */
    GPUTAP_PAUSE_IS_OLDER = 1 << 2,  /* than the collection, so its length is a lower limit */
    GPUTAP_PAUSE_HAS_ENDED = 1 << 3, /* this last message has no tail */
};

/* The fixed part of GPUTAP_MSG_PAUSE, which comes again while the pause lasts. */
struct gputap_pause {
    struct gputap_message head;
    __u64 start_ns, time_ns;
    __u32 flags;    /* enum gputap_pause_flag */
    __u32 device;   /* that is busy */
    __u32 launches; /* that the GPU may be at; the tail may lack some of their sites */
    __u32 reserved;
};

/* Element of its tail, in the order of launch: a site that the GPU may be at. */
struct gputap_candidate {
    struct gputap_site site;
    __u64 place;    /* of a GPUTAP_MSG_STACK with one of the site's launches, or 0 */
    __u64 usual_ns; /* that a launch takes, or 0 if none has been timed */
    __u32 launches;
    __u32 has_started; /* the GPU is known to have come to it */
};

/* GPUTAP_MSG_THREAD: where a thread is during the pause that the next message tells of. */
struct gputap_thread {
    struct gputap_message head; /* the tail has its frames */
    __u32 tid;
    __u32 flags; /* GPUTAP_THREAD_WAITS and GPUTAP_THREAD_IS_RUNNING of <gputap/steps.h> */
    char name[16];
};

#endif
