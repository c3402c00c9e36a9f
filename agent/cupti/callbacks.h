/*
 * CUPTI's callbacks: turning them on, which the worker does, and passing them to the listener.
 *
 * No callback is turned off again within a session. Under a thread that is launching, that makes
 * CUPTI give all its later launches one correlation id, or crash. So each set is turned on only
 * when it is first needed.
 */
#pragma once

#include <stddef.h>

struct cupti_session;

enum callback_set {
    /*
     * Every launch, from the runtime too, passes through a driver callback, so those are all that
     * counting and timing need. The runtime's cost more, and serve Parca's contract, which reports
     * a launch at the exit of its outermost call. Enable the driver's first.
     */
    DRIVER_LAUNCHES = 1 << 0,
    RUNTIME_LAUNCHES = 1 << 1,
    GPU_WORK_CALLS = 1 << 2, /* those that the barrier watches */
    HOST_CALLS = 1 << 3,     /* copies, waits and allocations; see struct host_call */
    LOADED_CODE = 1 << 4,    /* contexts, modules and stream captures */
};

/* If CUPTI refuses the subscription, that is no fault, and `why` says so. */
int callbacks_subscribe(struct cupti_session *session, char *why, size_t size);

/* Takes any sets together. Repeating does nothing. */
int callbacks_enable(struct cupti_session *session, unsigned sets);

/* Has the barrier watch the program's calls. Call it before each barrier_close. */
int callbacks_watch_calls(struct cupti_session *session);
