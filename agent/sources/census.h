/*
 * Keeps censuses (see struct gputap_census) until the worker sends them, so that a launching thread
 * only takes a stack and copies it. Equal stacks are kept once. No other lock is taken under a
 * store's.
 */
#pragma once

#include <gputap/steps.h>
#include <pthread.h>

#include "agent/sources/source.h"

/* All zero is an empty one. Its memory is of a fixed size, and is freed only as a whole. */
struct census_store {
    pthread_mutex_t lock;
    struct census_memory *memory;
    size_t used;
    unsigned epoch; /* a new value has each stack sent again */
};

/* All zero is an empty one. */
struct census {
    struct census_entry *first, *last;
    uint32_t count;
    bool is_spoilt; /* it lacks a launch */
};

/* Adds the launch that the calling thread is making, with its stack. `flags` are added to it. */
void census_add(struct census_store *store, struct census *census, struct launching_thread *caller,
                struct gputap_site site, uint32_t flags);

/* The rest is for the worker. This one sends nothing of a spoilt census. A capture's has no trails.
 */
void census_send(struct census_store *store, const struct census *census,
                 struct gputap_anchor anchor, const struct trails *trails);

/* Gives the memory back. Hold the lock, and empty each of the store's censuses too. */
void census_store_clear(struct census_store *store);
