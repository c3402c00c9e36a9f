/*
 * Lets the front count a launch by itself, without asking any source. Between two launches a
 * framework pushes the agent out of the processor's nearest caches, so what a launch costs is
 * mostly the number of cache lines that it touches.
 *
 * A program launches the same kernels in the same order again and again, and few are picked. So
 * each site remembers which sites came after it, and after a launch the sampler says how far off
 * its next pick is. The front goes on from there for as long as that holds. Only the launching
 * thread uses a shortcut.
 */
#pragma once

#include <string.h>

#include "agent/base/launch.h"
#include "agent/base/state.h"
#include "common/base.h"

/* The first cache line of a site. */
struct site_head {
    /* These two and `is_dependent` are from its latest eager launch that was not foreseen. */
    const void *function;
    __u32 dimensions[6]; /* grid and block */

    /* The newest first, or NULL. A transformer's norm is followed by attention and the MLP in turn.
     */
    struct site_head *successors[2];
    _Atomic uint64_t launches;
    _Atomic float need; /* how much it is worth timing; 0 until it has been timed */
    bool is_dependent;
    atomic_bool is_watched; /* it may begin a step, so the listener must hear of its launches */
};

/* Without a branch or a call, either of which costs more than all of these comparisons. */
static inline bool site_is_of(const struct site_head *site, const void *function,
                              const __u32 dimensions[static 6], bool is_dependent)
{
    __u32 difference = site->is_dependent ^ is_dependent;

#pragma GCC unroll 6
    for (int i = 0; i < 6; i++)
        difference |= site->dimensions[i] ^ dimensions[i];
    return !(difference | ((uintptr_t)site->function ^ (uintptr_t)function));
}

/* The site of an eager launch, if it is one of these two; or NULL. */
static ALWAYS_INLINE struct site_head *site_among(struct site_head *const successors[static 2],
                                                  const void *function,
                                                  const __u32 dimensions[static 6],
                                                  bool is_dependent)
{
    struct site_head *site = successors[0];

    if (LIKELY(site) && LIKELY(site_is_of(site, function, dimensions, is_dependent)))
        return site;
    site = successors[1];
    return site && site_is_of(site, function, dimensions, is_dependent) ? site : NULL;
}

struct shortcut {
    unsigned epoch;         /* it holds while agent.shortcut_epoch has this value */
    unsigned launches_left; /* before the sampler looks at the clock again */
    struct site_head *last; /* the site of the last launch */
    void *stream;

    /* A launch's odds of being picked are even_odds + odds_per_need * its site's need. */
    float even_odds, odds_per_need;
    float odds_left; /* until the next pick */

    /* What it has counted: since the sampler last looked, and in all. */
    float need;
    _Atomic uint64_t launches;

    /* A copy of those of `last`, so that the next launch need not wait for that site's line. */
    struct site_head *successors[2];
};

static inline void shortcut_move_to(struct shortcut *shortcut, struct site_head *site)
{
    shortcut->last = site;
    memcpy(shortcut->successors, site->successors, sizeof shortcut->successors);
}

/* Whether this launch of the site is sure not to be picked. */
static inline bool shortcut_covers(const struct shortcut *shortcut, const struct site_head *site)
{
    float need = RELAXED(site->need);

    return LIKELY(need > 0) &&
           LIKELY(shortcut->even_odds + shortcut->odds_per_need * need < shortcut->odds_left);
}

static inline void shortcut_count(struct shortcut *shortcut, struct site_head *site)
{
    float need = RELAXED(site->need);

    shortcut->odds_left -= shortcut->even_odds + shortcut->odds_per_need * need;
    shortcut->need += need;
    shortcut->launches_left--;
    shortcut_move_to(shortcut, site);
    SET_RELAXED(shortcut->launches, RELAXED(shortcut->launches) + 1);
    SET_RELAXED(site->launches, RELAXED(site->launches) + 1);
}
