/* What the agent keeps for each launching thread. A slot outlives its thread and is used again. */
#pragma once

#include "agent/calls.h"

#include "agent/options.h"
#include "agent/outbox.h"
#include "agent/picker.h"
#include "agent/sites.h"
#include "agent/stack.h"

enum {
    MAX_THREADS = 1024,
    SHORTCUT_BITS = 12,
};

/* The launch that the thread is in, from the outermost entry callback to its exit. */
struct launch {
    bool open;
    bool begun;    /* its site is known and it has had its chance to be picked */
    bool captured; /* it became a graph node, and runs nothing now */
    bool traced;   /* it has a trace window */

    enum launch_kind kind;
    int32_t cbid; /* of the outermost call; negated for the driver API */
    uint32_t correlation_id;
    const void *graph;
    struct site *site;
    struct admission *admission; /* if it was picked */
    double weight;
    uint64_t entered_ns, entry_cost_ns; /* if it is traced */
    uint64_t called_ns;                 /* if it belongs to a timeline */
};

struct thread {
    atomic_bool taken;
    const void *_Atomic owner; /* its thread pointer */
    int *error_number;         /* its errno */
    atomic_bool is_inside;     /* a call that the gate watches */
    atomic_bool has_made_node; /* see leak.h */
    uint32_t tid;
    struct launch launch;
    struct picker pickers[LAUNCH_KINDS];
    _Atomic uint64_t launches[LAUNCH_KINDS];
    struct {
        uint64_t launches, at_ns;
    } last_seen[LAUNCH_KINDS]; /* worker only */
    struct site_table sites;
    struct stack_walker walker;
    struct outbox outbox;
    struct call_log log;
    union {
        struct gputap_launch message;
        struct gputap_stack stack;
        char scratch[GPUTAP_MESSAGE_MAX];
    };
};

/* `on_exit` runs in a thread that ends, before its slot is freed. */
int threads_init(void (*on_exit)(struct thread *thread));

/* A cache before the thread-specific key, which takes two calls to read. */
extern struct thread *_Atomic thread_shortcuts[1 << SHORTCUT_BITS];
struct thread *thread_look_up(void);

static inline struct thread *_Atomic *shortcut_of(const void *owner)
{
    return &thread_shortcuts[(uintptr_t)owner * 0x9e3779b97f4a7c15U >> (64 - SHORTCUT_BITS)];
}

/* This thread's slot. The first call takes one; NULL if there is none to be had. */
static inline struct thread *thread_self(void)
{
    const void *self = __builtin_thread_pointer();
    struct thread *thread = atomic_load_explicit(shortcut_of(self), memory_order_acquire);
    return thread && RELAXED(thread->owner) == self ? thread : thread_look_up();
}

/* This thread's slot if it has one already. */
struct thread *thread_if_known(void);

/* For the worker: slots are numbered from 0, and the first NULL ends them. */
struct thread *thread_at(unsigned index);
