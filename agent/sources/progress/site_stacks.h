/*
 * Keeps a stack for each site, since few launches are picked and any may hang. It is that of the
 * site's first launch, or of one after a long absence, which may well come from another line.
 */
#pragma once

#include "agent/sources/stack_store.h"

enum {
    ERA_LAUNCHES = 128 /* of a thread. A site that misses a whole era has been absent. */
};

struct site_stacks {
    struct stack_store store;
    struct stack_debt debt; /* guarded by the store's lock */
    atomic_uint collection; /* odd during one */
};

void site_stacks_take(struct site_stacks *stacks, struct launching_thread *caller, bool is_first);

/* On the launching thread, once the launch has run. */
static inline void site_stacks_note(struct site_stacks *stacks, struct launching_thread *caller,
                                    uint64_t thread_launches)
{
    struct site *site = caller->site;
    uint16_t launches = (uint16_t)RELAXED(site->head.launches);
    uint16_t era = (uint16_t)(thread_launches / ERA_LAUNCHES);
    bool is_first = RELAXED(site->stack_collection) != RELAXED(stacks->collection);

    if (is_first ||
        ((uint16_t)(launches - site->noted_launches) == 1 && (uint16_t)(era - site->noted_era) > 1))
        site_stacks_take(stacks, caller, is_first);
    site->noted_launches = launches;
    site->noted_era = era;
}

/* The rest is for one agent thread at a time. This one returns the stack's place, or 0. */
uint64_t site_stacks_send(struct site_stacks *stacks, const struct site *site);

/* When a collection begins, and when it ends. */
void site_stacks_clear(struct site_stacks *stacks);
