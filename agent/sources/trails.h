/*
 * A trail is a launch's site with the six before it. A matrix kernel may have one grid for all
 * sizes, and so one site for launches that differ; their trails tell them apart. Visits note how
 * long each trail's kernel takes, and a census passes that on. Lock-free.
 */
#pragma once

#include "agent/base/state.h"
#include "common/base.h"
#include "common/hash.h"

struct trails {
    _Atomic uint64_t at[8192]; /* a trail above its nanoseconds, or 0. The latest one wins. */
};

/*
 * `sites` is the thread's, and holds a few bits of each. Returns the new launch's trail, never 0.
 */
static inline uint32_t trail_extend(uint64_t *sites, uint64_t site_id)
{
    uint32_t trail = (uint32_t)hash_mix(*sites << 4, site_id) | 1U << 31;

    *sites = *sites << 10 | site_id >> 54;
    return trail;
}

/* 0 if it is not known. */
static inline uint32_t trail_duration(const struct trails *trails, uint32_t trail)
{
    uint64_t entry = RELAXED(trails->at[trail % COUNT_OF(trails->at)]);

    return entry >> 32 == trail ? (uint32_t)entry : 0;
}

static inline void trail_note(struct trails *trails, uint32_t trail, uint64_t ns)
{
    uint64_t mean_ns = ((trail_duration(trails, trail) ?: ns) + ns) / 2;

    SET_RELAXED(trails->at[trail % COUNT_OF(trails->at)],
                (uint64_t)trail << 32 | MIN(mean_ns, UINT32_MAX));
}
