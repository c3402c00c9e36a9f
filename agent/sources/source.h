/*
 * A source is one kind of data that the agent can send, such as kernel samples or a timeline.
 * It declares what it needs and what it conflicts with, and agent/sources/set.c starts and stops it
 * as collectors ask. docs/architecture.md shows how to add one.
 */
#pragma once

#include <gputap/timeline.h>

#include "agent/cupti/listener.h"
#include "agent/sources/sites.h"
#include "agent/sources/trails.h"
#include "agent/stack/ranges.h"
#include "agent/stack/stack.h"
#include "common/request.h"

/* In the order in which they are told of a launch. Of two that conflict, the earlier runs. */
enum source_id {
    SOURCE_KERNELS,
    SOURCE_STEPS,
    SOURCE_TIMELINE,
    SOURCE_PC,
    SOURCE_CAPTURED,
    SOURCE_HOST,
    SOURCE_MEMORY,
    SOURCE_PROGRESS,
    SOURCES
};

/* What the present collectors ask for, all together. */
struct requests {
    bool has_collector;
    unsigned set;        /* enum request */
    bool is_greeting;    /* a collector has just come, and lacks what is sent only once */
    double pc_rate;      /* the parameter PARAMETER_PC_RATE, or 0 */
    uint64_t step_range; /* the parameter PARAMETER_STEP, or 0 */

    /* How many listen to each group of probes. A rise means that somebody new has come. */
    struct {
        unsigned messages, launches, kernels, errors, pc_samples, pc_metadata;
    } listeners;
};

/* What all sources share. */
struct source_context {
    struct cupti_session *_Atomic session; /* NULL while CUPTI is away */
    size_t thread_offset;                  /* of a struct launching_thread */

    _Atomic uint64_t news_ns; /* when a source last had something that should not wait for a tick */
    atomic_bool watches_all_launches; /* so no shortcut may be offered */
    atomic_bool has_backward_pass;    /* a pick has been in one of PyTorch's */

    _Atomic uint64_t launches_finished; /* picks whose events have been seen to end */

    struct trails trails;

    /* Worker only. */
    struct requests requests;
    struct {
        bool is_wanted;   /* by a source, for what it would learn */
        bool is_possible; /* so that a source may wait a moment for one */
        bool is_ending;   /* sources that need a session must stop */

        /* Launching threads set these: the visit's first launch, and the last at a new site. */
        _Atomic uint64_t first_launch_ns, newest_site_ns;
    } visit;
    unsigned loops_found;  /* rises when the program's step is found, or found anew */
    double long_window_ns; /* what long trace windows have cost the program so far */
};

/* What all sources share of one of the program's threads. Only that thread may write it. */
struct launching_thread {
    struct site_table sites;
    unsigned told;     /* a bit for each source that is told of the present launch */
    uint32_t trail;    /* of that launch once it has ended, if none before it took the shortcut */
    struct site *site; /* of that launch; for a graph, only a hint until the launch has ended */
    uint64_t trail_sites;
    uint64_t called_ns, returned_ns; /* CLOCK_REALTIME; 0 unless a source needs launch times */
    struct stack_owner owner;
    struct stack_walker walker;
    union {
        struct gputap_launch message;
        struct gputap_stack stack;
        char scratch[GPUTAP_MESSAGE_MAX];
    };
};

/* The first member of each source's own state. */
struct source {
    const struct source_type *type;
    struct source_context *context;
    size_t thread_offset;   /* of its own part of each thread's slot */
    atomic_bool is_running; /* from before its needs are met until it has stopped */

    atomic_bool observes_ranges; /* it sets this, for `on_range` to be called while it runs */

    /* Worker only. */
    unsigned held;    /* enum trace_flag */
    uint64_t wake_ns; /* when its function `wake` is due */
    bool is_blocked;  /* its last start had to wait for a safe moment */
};

/* Every function but is_wanted may be NULL. Those that return an int return 0 or -errno. */
struct source_type {
    size_t size, thread_size; /* of its state, and of its part of a slot; both start as zeros */
    struct {
        unsigned callbacks; /* enum callback_set */
        unsigned tracing;   /* enum trace_flag */
        bool session;       /* CUPTI must visit for as long as the source runs */
        bool launch_times;
    } needs;
    unsigned conflicts; /* a bit for each enum source_id that cannot run beside it */

    /* On the worker. -EAGAIN from make_way, start or stop asks for a retry at the next tick. */
    bool (*is_wanted)(const struct requests *requests);
    int (*init)(struct source *self);
    int (*on_session)(struct source *self, bool is_late); /* CUPTI has started */
    void (*after_session)(struct source *self); /* it has left, and the threads are held */
    int (*make_way)(struct source *self); /* undoes whatever would keep tracing from starting */
    int (*start)(struct source *self);
    int (*stop)(struct source *self);
    void (*flush)(struct source *self);    /* sends what the program's threads have left */
    void (*tick)(struct source *self);     /* running or not; records have just been fetched */
    void (*hurry)(struct source *self);    /* likewise, between ticks, soon after `news_ns` */
    uint64_t (*wake)(struct source *self); /* while running; returns when to call it again */
    void (*finish)(struct source *self);   /* while running: the process is exiting */
    bool (*awaits_records)(const struct source *self);

    /* On the program's threads. The last six are called only while the source is running. */
    void (*on_thread)(struct source *self, struct thread *thread); /* it has taken a slot */
    void (*on_resource)(struct source *self, uint32_t id, const struct cupti_resource *resource);
    void (*on_capture)(struct source *self, struct thread *thread, const struct launch *launch);
    void (*on_instantiate)(struct source *self, const void *graph, const void *executable);
    void (*begin_launch)(struct source *self, struct thread *thread, const struct launch *launch);
    void (*end_launch)(struct source *self, struct thread *thread, const struct launch *launch,
                       bool has_run);
    void (*on_watched)(struct source *self, struct thread *thread); /* see struct launch_listener */
    void (*on_call)(struct source *self, struct thread *thread, const struct host_call *call);
    void (*on_memory)(struct source *self, struct thread *thread, const struct memory_call *call);
    void (*on_range)(struct source *self, const struct nvtx_range *range, uint64_t end_ns);

    /* On CUPTI's thread or the worker, one batch at a time, running or not. */
    void (*on_records)(struct source *self, const struct record_batch *batch);
};

/* The `is_wanted` of a source that runs whenever somebody takes gputap's own messages. */
static inline bool has_message_listener(const struct requests *requests)
{
    return requests->listeners.messages;
}

static inline struct launching_thread *launching(const struct source_context *context,
                                                 struct thread *thread)
{
    return thread_part(thread, context->thread_offset);
}

/* All that the thread's slot has counted. Any thread. */
static inline uint64_t launches_of(const struct source_context *context, struct thread *thread)
{
    const struct site_table *sites = &launching(context, thread)->sites;

    return RELAXED(sites->launches[EAGER]) + RELAXED(sites->launches[GRAPH]) +
           RELAXED(thread->shortcut.launches);
}

static inline struct cupti_session *session_of(const struct source *source)
{
    return atomic_load_explicit(&source->context->session, memory_order_acquire);
}
