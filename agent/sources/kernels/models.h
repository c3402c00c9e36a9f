/*
 * A graph that is launched once is gone before a visit can see it. So one traced graph of each
 * shape is kept as the model by which the others are split. Hold the correlation lock.
 */
#pragma once

#include "agent/sources/sites.h"

struct models {
    struct model {
        const struct site *site; /* or NULL */
        uint64_t wanted_ns;      /* the first tick since then with a graph that lacked a model */
        unsigned asked_in, asks; /* the visits that such graphs have asked for */
    } at[256];
};

/* A visit has found this graph's split. */
void models_offer(struct models *models, const struct site *site);

/* NULL if the shape has none. */
const struct site *model_of(const struct models *models, uint32_t shape);

/*
 * For a new graph: whether its shape asks for the visit with this number. It does so if it lacks a
 * model and did in an earlier tick too, but only a few times.
 */
bool models_ask_for_visit(struct models *models, uint32_t shape, uint64_t tick_ns, unsigned visit);
