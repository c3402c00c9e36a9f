/*
 * One thread's anchors: kernels and graphs that recur, and the times at which they were launched.
 * The worker picks them, and the thread marks their launches. Neither takes a lock.
 */
#pragma once

#include <gputap/steps.h>

#include "agent/sources/source.h"
#include "common/loop.h"

enum {
    ANCHORS = 6,
    MOST_RECURRENCES = 1536,
    MARKS = 2048, /* that an anchor keeps: over a tick's worth */
};

struct mark {
    uint64_t ns;
    uint32_t launches, waits; /* the thread's so far */
};

struct anchor {
    _Atomic uint64_t key; /* 0 for a free one */
    _Atomic uint64_t marked;

    /* Worker only. The last two are numbers of marks. */
    struct gputap_anchor what;
    struct recurrence *recurrence; /* NULL for a range */
    uint64_t first;                /* that is of this key */
    uint64_t sent;                 /* that begins the first step which has not been sent */

    /* A ring. The thread may overwrite an old mark while the worker reads it. */
    struct {
        _Atomic uint64_t ns;
        _Atomic uint32_t launches, waits;
    } marks[MARKS];
};

/* How often the thread has launched a kernel or a graph. */
struct recurrence {
    uint64_t key;
    struct gputap_anchor what;
    uint64_t launches, earlier; /* in all, and before the search began */
    bool has_failed;            /* as an anchor, in this search */
};

struct anchors {
    struct anchor at[ANCHORS];
    struct anchor range; /* the one that a collector has named */

    /* Worker only. */
    uint64_t since_ns; /* when the search began */
    uint32_t count;
    uint16_t index[2048]; /* a hash table of their numbers, plus 1 */
    struct recurrence
        recurrences[MOST_RECURRENCES]; /* in the order in which they were first seen */
};

/* On the thread. The second returns the anchor of a launch at this site, or NULL. */
void anchor_mark(struct anchor *anchor, struct mark mark);
struct anchor *anchors_mark(struct anchors *anchors, const struct site *site, struct mark mark,
                            const struct anchor *preferred);

/* The rest is for the worker. A key of 0 frees the anchor. */
void anchor_set(struct anchor *anchor, uint64_t key, struct gputap_anchor what);

static inline struct mark mark_at(const struct anchor *anchor, uint64_t number)
{
    size_t at = number % MARKS;

    return (struct mark){RELAXED(anchor->marks[at].ns), RELAXED(anchor->marks[at].launches),
                         RELAXED(anchor->marks[at].waits)};
}

/* Judges its latest passes. */
struct loop anchor_judge(const struct anchor *anchor);

/* The same, and if many passes have shown no step, the search tries another kernel of that rate. */
struct loop anchor_judge_on_trial(struct anchor *anchor);

/*
 * Gives an anchor to each rate at which several kernels recur, but leaves `kept` as it is. The
 * counting starts again if asked to, and whenever a new kernel has appeared.
 */
void anchors_search(struct anchors *anchors, struct site_table *sites, const struct anchor *kept,
                    bool starts_again);

/* Frees all but `kept`. */
void anchors_release(struct anchors *anchors, const struct anchor *kept);
