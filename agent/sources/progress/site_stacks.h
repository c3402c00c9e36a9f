/*
 * Keeps the stack of each site's first launch. Few launches are picked, and the one that hangs may
 * well be the first at its site.
 */
#pragma once

#include "agent/sources/stack_store.h"

struct site_stacks {
    struct stack_store store;
    struct stack_debt debt; /* guarded by the store's lock */
    atomic_uint collection; /* odd during one */
};

void site_stacks_take(struct site_stacks *stacks, struct launching_thread *caller);

/* On the launching thread, once the launch has run. */
static inline void site_stacks_note(struct site_stacks *stacks, struct launching_thread *caller)
{
    if (RELAXED(caller->site->stack_collection) != RELAXED(stacks->collection))
        site_stacks_take(stacks, caller);
}

/* The rest is for one agent thread at a time. This one returns the stack's place, or 0. */
uint64_t site_stacks_send(struct site_stacks *stacks, const struct site *site);

/* When a collection begins, and when it ends. */
void site_stacks_clear(struct site_stacks *stacks);
