/*
 * One thread's launch counts, by site (see struct gputap_site). The thread that owns the table
 * writes it; the worker reads the counts, and the record reader feeds durations back.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>
#include <string.h>

#include "agent/base/shortcut.h"
#include "agent/output/names.h"

enum {
    MAX_SITES = 8192,
    MAX_FINE_SITES =
        5120,          /* past this, new eager sites go by name alone and new graphs share one */
    GRAPH_ROOM = 1024, /* but this many graphs always get their own */
    HANDLE_SETS = 512,
};

struct site {
    _Alignas(64) struct site_head head;
    _Alignas(64) uint64_t launches_sent; /* worker only */
    struct gputap_site key;
    struct {
        const void *symbol;
        unsigned context, epoch;
    } seen;            /* the rest of what must be as in `head`, for a launch to be foreseen */
    uint32_t previous; /* the kernel before it, as site_table has it, if `is_fine` */
    const struct name *name;
    uint64_t earlier_launches;   /* the part of head.launches from before the site was reused */
    uint64_t last_seen_ns;       /* worker only; 0 if the site is new or retired */
    _Atomic uint64_t retired_at; /* head.launches plus 1 when the worker retired it, or 0 */
    bool is_free;
    _Atomic uint8_t picks; /* counted only while they are few */
    bool is_fine;          /* the site implies the kernel before it */
    atomic_bool is_dependent;
    atomic_bool has_dependency; /* it is a dependent launch, or the kernel just ahead of one */
    atomic_bool is_calibrated;
    unsigned visit;                  /* the last in which it was launched */
    _Atomic float graph_ns;          /* that a graph took when it was last timed, or 0 */
    struct calibration *calibration; /* see agent/sources/kernels/calibration.h */

    /* For agent/sources/progress/site_stacks.h, in that collection. */
    struct kept_stack *_Atomic stack;
    atomic_uint stack_collection;
    uint16_t noted_launches, noted_era; /* at the last launch that it saw; they wrap around */
};

/* What a function's or graph's handle stood for when it was last seen. */
struct handle {
    const void *handle, *symbol;
    const struct name *name;
    struct site *graph;
    unsigned epoch;
};

struct site_table {
    struct site *_Atomic sites; /* from the first on: a region of the ledger, or `private_sites` */
    _Atomic uint32_t count;     /* of the sites that have ever been used */
    _Atomic uint32_t free_count;
    uint32_t later_steps; /* of a ledger's region, beyond the first, that have their pages */
    uint32_t graphs;      /* among the sites in use */
    atomic_bool has_retired_sites;
    _Atomic uint64_t launches[LAUNCH_KINDS];
    uint32_t previous[2]; /* the last two kernels, which tell uses of one kernel apart */

    struct site *last;
    uint64_t shortcut_launches; /* that `last` and `previous` account for */
    unsigned forecast_epoch;    /* no site's head.function is from an earlier module epoch */
    bool has_dependents;
    struct last_launch {
        const void *stream;
        struct site *site;
    } last_in_stream[32]; /* the stream used last comes first; kept once `has_dependents` */
    uint16_t free[MAX_SITES];
    uint16_t index[2 * MAX_SITES];
    struct handle handles[HANDLE_SETS][2];
    struct site private_sites[MAX_SITES];
};

static inline uint32_t sites_in_use(const struct site_table *table)
{
    return RELAXED(table->count) - RELAXED(table->free_count);
}

static inline bool sites_are_full(const struct site_table *table)
{
    return sites_in_use(table) >= MAX_FINE_SITES;
}

/*
 * Worker only, for a site whose counts have all been sent and to which nothing else points. Once
 * `has_retired_sites` is set, the thread may reuse it, unless it has been launched again by then.
 */
static inline void site_retire(struct site *site)
{
    site->last_seen_ns = 0;
    site->retired_at = site->launches_sent + 1;
}

/* These never fail: a full table gives a coarser site. */
struct site *site_of_kernel(struct site_table *table, const struct launch *launch,
                            char scratch[static GPUTAP_NAME_MAX]);
struct site *site_of_graph(struct site_table *table, const void *graph, uint32_t graph_id);

/* The site that this handle had at its last launch, or NULL. Only a hint: handles are reused. */
struct site *site_of_graph_handle(struct site_table *table, const void *graph);

/*
 * Marks a dependent launch and the kernel ahead of it. Call it for each launch from the first on.
 */
void site_note_order(struct site_table *table, struct site *site, const struct launch *launch);

/* What site_of_kernel would return, if that is a successor of the last site; otherwise NULL. */
static inline struct site *site_foreseen(const struct site_table *table,
                                         const struct launch *launch)
{
    if (!table->last || !launch->geometry)
        return NULL;

    struct site *site =
        (struct site *)site_among(table->last->head.successors, launch->handle,
                                  (const void *)launch->geometry, launch->is_dependent);
    return site && site->seen.symbol == launch->symbol &&
                   site->seen.context == launch->context_id &&
                   site->seen.epoch == RELAXED(agent.module_epoch)
               ? site
               : NULL;
}

/* How long a launch takes on the GPU, or 0 if none has been timed. */
static inline float site_usual_ns(const struct site *site)
{
    return site->key.graph_id ? RELAXED(site->graph_ns) : RELAXED(site->head.need);
}

static inline uint32_t site_tag(const struct site *site)
{
    return (uint32_t)(site->key.name >> 32) + site->key.shape;
}

static inline void site_count_launch(struct site_table *table, struct site *site,
                                     enum launch_kind kind)
{
    SET_RELAXED(table->launches[kind], RELAXED(table->launches[kind]) + 1);
    atomic_store_explicit(&site->head.launches, RELAXED(site->head.launches) + 1,
                          memory_order_release);
    table->previous[1] = table->previous[0];
    table->previous[0] = site_tag(site);
    table->last = site;
}

/* Whether a shortcut may start at the last site. */
bool sites_allow_shortcut(struct site_table *table);

/* Takes note of the launches that the thread's shortcut has counted since the last call, if any. */
void sites_catch_up(struct site_table *table, const struct shortcut *shortcut);
