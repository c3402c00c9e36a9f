/*
 * The barrier knows which of the program's threads are in driver calls, and can hold the others
 * outside. Starting CUPTI, ending it and some of its switches are unsafe under such a call, or
 * during a stream capture.
 *
 * Threads pass it in the front's wrappers or, while CUPTI is resident, in CUPTI's callbacks. No
 * thread waits there past a deadline, nor while a capture is open, which may need its call to end.
 */
#pragma once

#include "agent/base/threads.h"
#include "common/base.h"

enum barrier_level {
    BARRIER_OPEN,
    BARRIER_NO_CAPTURES, /* only a call that begins a stream capture waits */
    BARRIER_CLOSED,
};

struct barrier {
    atomic_uint level;
    atomic_bool closes_at_sync;
    bool needs_fence; /* the kernel has no membarrier, so threads must order their own accesses */
    _Atomic uint64_t held_since_ns, longest_hold_ns;
};

extern struct barrier barrier;

/* Worker only, once, before any thread enters. */
void barrier_init(void);

/* On the program's threads, before and after a driver call. */
void barrier_wait(struct thread *thread, enum barrier_level from);

static inline unsigned barrier_mark(struct thread *thread)
{
    SET_RELAXED(thread->is_in_driver, true);
    if (barrier.needs_fence)
        thread->is_in_driver = true;
    atomic_signal_fence(memory_order_seq_cst);
    return barrier.level;
}

static inline void barrier_enter(struct thread *thread)
{
    if (barrier_mark(thread) == BARRIER_CLOSED)
        barrier_wait(thread, BARRIER_CLOSED);
}

/* In place of barrier_enter. The capture then counts as open; see captures.h for its end. */
void barrier_enter_capture(struct thread *thread, const void *stream);

static inline void barrier_leave(struct thread *thread)
{
    atomic_store_explicit(&thread->is_in_driver, false, memory_order_release);
}

/* Before barrier_leave, after a call that waited for the GPU. */
static inline void barrier_note_sync(void)
{
    if (RELAXED(barrier.closes_at_sync) && atomic_exchange(&barrier.closes_at_sync, false)) {
        barrier.level = BARRIER_CLOSED;
        agent.shortcut_epoch++;
    }
}

/*
 * The rest is for the worker. Closings nest. Close before taking any lock that a call may need.
 *
 * These two wait until no capture is open and, for the second, no thread is in a call. If that
 * comes within `patience_ns` of the first thread being held, it lasts until barrier_open.
 */
bool barrier_stop_captures(uint64_t patience_ns);
bool barrier_close(uint64_t patience_ns);

/* The same, but nobody is held until a thread has waited for the GPU, or `watch_ns` have passed. */
bool barrier_close_at_sync(uint64_t watch_ns, uint64_t patience_ns);

/* For how long a thread has been held. */
uint64_t barrier_held_ns(void);

/* Until barrier_open: a thread that has been held for this long goes on regardless. */
void barrier_limit_hold(uint64_t longest_ns);

void barrier_open(void);
