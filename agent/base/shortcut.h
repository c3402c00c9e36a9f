/*
 * Lets the front count a launch by itself, without telling any source. Between two launches a
 * framework pushes the agent out of the processor's nearest caches, so what a launch costs is
 * mostly the number of cache lines that it touches.
 *
 * A program launches the same kernels in the same order again and again, and few are picked. So
 * after a launch the sampler says which site should come next, and how far off its next pick is.
 * The front goes on from there for as long as that holds. Only the launching thread uses a
 * shortcut.
 */
#pragma once

#include <string.h>

#include "agent/base/launch.h"
#include "agent/base/state.h"

/* The first cache line of a site. */
struct site_head {
    /* The eager launch that came after this site last time. */
    struct {
        const void *function;
        __u32 dimensions[6]; /* grid and block */
        struct site_head *site;
        bool is_dependent;
    } next;

    _Atomic uint64_t launches;
    _Atomic float need; /* how much it is worth timing; 0 until it has been timed */
};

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
    const struct site_head *last = shortcut->last;

    if (last->next.function != function || last->next.is_dependent != is_dependent ||
        !last->next.site ||
        memcmp(last->next.dimensions, dimensions, sizeof last->next.dimensions) != 0)
        return NULL;

    float need = RELAXED(last->next.site->need);
    return need > 0 && shortcut->even_odds + shortcut->odds_per_need * need < shortcut->odds_left
               ? last->next.site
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
