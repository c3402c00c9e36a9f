/*
 * Lets the front count a launch by itself, without telling any source. Between two launches a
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

/* A transformer's norm, for one, is followed by attention and by the MLP in turn. */
enum {
    SUCCESSORS = 2
};

/* The first cache line of a site. */
struct site_head {
    /* These two and `is_dependent` are from its latest eager launch that was not foreseen. */
    const void *function;
    __u32 dimensions[6]; /* grid and block */

    struct site_head *successors[SUCCESSORS]; /* the newest first; a NULL ends them */
    _Atomic uint64_t launches;
    _Atomic float need; /* how much it is worth timing; 0 until it has been timed */
    bool is_dependent;
    atomic_bool is_watched; /* it is new, or may begin a step, so sources must see its launches */
};

/* The site of an eager launch that comes after `last`, or NULL if it is none of its successors. */
static inline struct site_head *site_successor(const struct site_head *last, const void *function,
                                               const __u32 dimensions[static 6], bool is_dependent)
{
    for (int i = 0; i < SUCCESSORS && last->successors[i]; i++) {
        struct site_head *site = last->successors[i];

        if (site->function == function && site->is_dependent == is_dependent &&
            memcmp(site->dimensions, dimensions, sizeof site->dimensions) == 0)
            return site;
    }
    return NULL;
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
};

/* Returns the launch's site if the shortcut covers it, and NULL if not. */
static inline struct site_head *shortcut_foresee(const struct shortcut *shortcut,
                                                 const void *function,
                                                 const __u32 dimensions[static 6],
                                                 bool is_dependent)
{
    struct site_head *site = site_successor(shortcut->last, function, dimensions, is_dependent);
    float need = site && !RELAXED(site->is_watched) ? RELAXED(site->need) : 0;

    return need > 0 && shortcut->even_odds + shortcut->odds_per_need * need < shortcut->odds_left
               ? site
               : NULL;
}

static inline void shortcut_count(struct shortcut *shortcut, struct site_head *site)
{
    float need = RELAXED(site->need);

    shortcut->odds_left -= shortcut->even_odds + shortcut->odds_per_need * need;
    shortcut->need += need;
    shortcut->launches_left--;
    shortcut->last = site;
    SET_RELAXED(shortcut->launches, RELAXED(shortcut->launches) + 1);
    SET_RELAXED(site->launches, RELAXED(site->launches) + 1);
}
