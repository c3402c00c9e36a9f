/* The host's side of a timeline: each thread's driver calls and NVTX ranges, sent in batches. */
#pragma once

#include <gputap/timeline.h>
#include <pthread.h>

#include "common/cupti_abi.h"

struct thread;

/* One thread's. The thread adds, and whoever holds the lock may send. */
struct call_log {
    pthread_mutex_t lock;
    struct {
        struct gputap_message head;
        struct gputap_call at[400];
    } calls;
    struct {
        struct gputap_message head;
        struct gputap_range at[200];
    } ranges;

    /* The thread's alone. */
    __u64 entered_ns;
    __u32 entered_id;
    __u64 stacks_paid_ns; /* the moment until which the time for stacks is spent */
    __u32 places[8192];   /* tags of the places whose stacks have been sent */
};

/* A driver function other than a launch. */
struct host_call {
    enum gputap_call_kind kind;
    unsigned stream_at, event_at; /* which of its parameters those are, from 1; or 0 */
};

void call_log_init(struct call_log *log);

/* These three run on the program's threads, and only while agent.timeline is set. */
void calls_notice(struct thread *thread, const struct host_call *api,
                  const struct cupti_call *call);
void calls_add_range(const char *name, __u64 start_ns, __u64 end_ns);
void calls_add(struct thread *thread, struct gputap_call call); /* sets its place and thread */

/* Sends what every thread has. Worker only. */
void calls_flush(void);
