/*
 * What the agent keeps for each of the program's threads that calls the driver. A slot outlives its
 * thread and is used again. A module that needs more for each thread adds a part to every slot.
 */
#pragma once

#include <stddef.h>

#include "agent/base/history.h"
#include "agent/base/shortcut.h"

enum {
    MAX_THREADS = 1024,
    THREAD_CACHE_BITS = 12,
};

struct thread {
    atomic_bool taken;
    const void *_Atomic owner; /* the thread pointer of the thread that has the slot */
    int *error_number;         /* that thread's errno */
    uint32_t tid, index;
    bool is_in_front; /* in one of its wrappers */
    atomic_bool is_worker;
    unsigned captures;         /* stream captures that it has begun and not ended */
    atomic_bool is_in_driver;  /* see barrier.h */
    atomic_bool has_made_node; /* see agent/cupti/leaks.h */
    atomic_bool is_waiting;    /* for the GPU, in one of the front's wrappers */
    struct shortcut shortcut;
    _Atomic uint32_t waits;     /* how often it has */
    _Atomic uint32_t transfers; /* copies and memsets that it has begun */
    struct history history;
};

/* A part is all zero at first, and keeps its contents from one thread to the next. */
struct thread_part {
    size_t size;
    void *context;

    /* Each runs on the thread that takes or gives up the slot, and may be NULL. */
    void (*take)(void *context, struct thread *thread);
    void (*release)(void *context, struct thread *thread);
};

/* Worker only: add all parts, then call threads_init. Returns the part's offset in a slot. */
size_t threads_add_part(struct thread_part part);
int threads_init(void);

static inline void *thread_part(struct thread *thread, size_t offset)
{
    return (char *)thread + offset;
}

/* A cache before the thread-specific key, which takes two calls to read. */
extern struct thread *_Atomic thread_cache[1 << THREAD_CACHE_BITS];
struct thread *thread_look_up(void);

static inline struct thread *_Atomic *cache_entry_of(const void *owner)
{
    return &thread_cache[(uintptr_t)owner * 0x9e3779b97f4a7c15U >> (64 - THREAD_CACHE_BITS)];
}

static inline struct thread *thread_if_cached(void)
{
    const void *self = __builtin_thread_pointer();
    struct thread *thread = atomic_load_explicit(cache_entry_of(self), memory_order_acquire);
    return LIKELY(thread) && LIKELY(RELAXED(thread->owner) == self) ? thread : NULL;
}

/* The calling thread's slot. The first call takes one; NULL if there is none to be had. */
static inline struct thread *thread_self(void)
{
    return thread_if_cached() ?: thread_look_up();
}

/* For the worker: slots are numbered from 0, and the first NULL ends them. */
struct thread *thread_at(unsigned index);
