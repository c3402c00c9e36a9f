/* The host's side of a timeline: each thread's driver calls and NVTX ranges, sent in batches. */
#pragma once

#include <pthread.h>

#include "agent/sources/source.h"

struct calls {
    struct source *source;
    atomic_uint epoch; /* a new value has each place's stack sent again */
};

/* The timeline's part of a thread's slot. The thread adds, and whoever holds the lock may send. */
struct call_log {
    pthread_mutex_t lock; /* no other is taken under it */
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

/* These three run on the program's threads. */
void calls_add_launch(struct calls *calls, struct thread *thread, const struct launch *launch);
void calls_add_other(struct calls *calls, struct thread *thread, const struct host_call *call);
void calls_add_range(struct calls *calls, const struct nvtx_range *told, uint64_t end_ns);

/* These send what every thread has, or drop it. Worker only. */
void calls_flush(struct calls *calls);
void calls_discard(struct calls *calls);
