/*
 * Turns CUPTI's launch callbacks into one beginning and one end for each launch. It runs on the
 * program's threads, and takes no lock.
 *
 * A runtime call makes a driver call with the same correlation id. Only the driver's has the
 * geometry, so the launch begins there. It ends at the exit of the outermost call that is seen.
 */
#pragma once

#include "agent/base/threads.h"

struct cupti_session;

/* One of the functions that launch. */
struct launch_api {
    enum cupti_domain domain;
    __u32 id;
    enum parameter_layout layout;
};

/* The launch that a thread is in. */
struct launch_tracker {
    struct launch launch;
    bool is_open;     /* the outermost call has been entered */
    bool has_begun;   /* the listener has been told */
    bool is_captured; /* it became a graph node, and runs nothing now */
};

void launches_enter(struct cupti_session *session, struct thread *thread,
                    const struct launch_api *api, const struct cupti_call *call);
void launches_exit(struct cupti_session *session, struct thread *thread,
                   const struct launch_api *api, const struct cupti_call *call);

/* The thread has made a graph node. If it is in a launch, that launch's stream is capturing. */
void launches_note_node(struct cupti_session *session, struct thread *thread);

/* For a thread that ends. If it was cancelled in a launch, the exit callback never came. */
void launches_abandon(void *offset, struct thread *thread);

/* As the session closes, with the threads held: the correlation id of its last launch. */
uint32_t launches_last_id(const struct cupti_session *session);
