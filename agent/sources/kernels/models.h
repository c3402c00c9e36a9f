/*
 * A graph that is launched once is gone before a visit can see it. So one traced graph of each
 * shape is kept as the model by which the others are split. Hold the correlation lock.
 */
#pragma once

#include "agent/sources/sites.h"

struct models {
    struct model {
        const struct site *site; /* or NULL */
        uint32_t wanted_shape;   /* that was last seen to lack one */
        uint64_t wanted_ns;      /* when it first was */
    } at[256];
};

/* A visit has found this graph's split. */
void models_offer(struct models *models, const struct site *site);

/* NULL if the shape has none. */
const struct site *model_of(const struct models *models, uint32_t shape);

/* Whether the shape lacks a model, and has had new graphs in an earlier tick too. */
bool models_lack(struct models *models, uint32_t shape, uint64_t tick_ns);
