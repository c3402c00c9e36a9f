/*
 * Finds the stack of an allocation. A training loop makes far more than can have their stacks
 * taken, so past a budget an allocation gets the stack of the last one that seemed alike: of like
 * size, as deep in the stack, and as many allocations after a launch of the same site.
 */
#pragma once

#include "agent/sources/memory/holders.h"

/* The source's part of a thread's slot. */
struct allocating_thread {
    uint64_t launches, allocations; /* the second since the first last changed */
};

/* All zero is empty. Guarded by the store's lock. */
struct origins {
    struct stack_store store;
    struct stack_debt debt;
    struct known_origin {
        uint64_t likeness;
        struct kept_stack *stack;
        bool is_in_cache;
    } known[8192];
};

/* On the allocating thread, which may be NULL. It lets go of the store's lock for a while. */
struct holder_key origin_of(struct origins *origins, const struct source *source,
                            struct thread *thread, const struct memory_call *call);

void origins_clear(struct origins *origins);
