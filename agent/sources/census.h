/* Keeps censuses (see struct gputap_census) in a store of stacks, until the worker sends them. */
#pragma once

#include <gputap/steps.h>

#include "agent/sources/stack_store.h"
#include "agent/stack/parameters.h"

/* All zero is an empty one. Empty it when its store is cleared. */
struct census {
    struct census_entry *first, *last;
    uint32_t count;
    bool is_spoilt; /* it lacks a launch */
};

/* Adds the launch that the calling thread is making, with its stack. `flags` are added to it. */
void census_add(struct stack_store *store, struct census *census, struct launching_thread *caller,
                struct gputap_site site, const struct name *name, uint32_t flags);

/* Worker only. It sends nothing of a spoilt census. A capture's has no trails. */
void census_send(struct stack_store *store, const struct census *census,
                 struct gputap_anchor anchor, const struct trails *trails,
                 struct parameters *parameters);
