/*
 * One thread's launch counts, by site (see struct gputap_site). The thread that owns the table
 * writes it; the worker reads the counts, and the record reader feeds durations back.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>
#include <string.h>

#include "agent/base/launch.h"
#include "agent/base/state.h"
#include "agent/output/names.h"

enum {
    MAX_SITES = 8192,
    MAX_FINE_SITES =
        5120, /* past this, new eager sites go by name alone and new graphs share one */
    HANDLE_SETS = 512,
};

/* The kernel that was launched after a site last time. In a loop it comes again. */
struct successor {
    const void *function, *symbol;
    __u32 dimensions[6]; /* grid and block */
    unsigned context, epoch;
    struct site *site;
};

struct site {
    struct successor successor;
    struct gputap_site key;
    const struct name *name;
    _Atomic uint64_t launches;
    uint64_t launches_sent;     /* worker only */
    bool is_fine;               /* the site implies the kernel before it */
    atomic_bool has_dependency; /* it is a dependent launch, or the kernel just ahead of one */
    atomic_bool is_calibrated;
    atomic_bool is_settled; /* a short kernel whose last reading agreed with its calibration */
    unsigned visit;         /* the last in which it was launched */
    struct calibration *calibration; /* see agent/sources/kernels/calibration.h */
    _Atomic float need;              /* how much it is worth timing; 0 until it has been timed */
};

/* What a function's or graph's handle stood for when it was last seen. */
struct handle {
    const void *handle, *symbol;
    const struct name *name;
    struct site *graph;
    unsigned epoch;
};

struct site_table {
    _Atomic uint32_t count;
    _Atomic uint64_t launches[LAUNCH_KINDS];
    uint32_t previous[2]; /* the last two kernels, which tell uses of one kernel apart */

    struct site *last;
    bool has_dependents;
    struct site *last_in_stream[16]; /* by a hash of the stream, once `has_dependents` */
    uint16_t index[2 * MAX_SITES];
    struct handle handles[HANDLE_SETS][2];
    struct site sites[MAX_SITES];
};

/* These never fail: a full table gives a coarser site. */
struct site *site_of_kernel(struct site_table *table, const struct launch *launch,
                            char scratch[static GPUTAP_NAME_MAX]);
struct site *site_of_graph(struct site_table *table, const void *graph, uint32_t graph_id);

/* The site that this handle had at its last launch, or NULL. Only a hint: handles are reused. */
struct site *site_of_graph_handle(struct site_table *table, const void *graph);

/* Marks a dependent launch and the kernel ahead of it. Call it for each launch from the first on.
 */
void site_note_order(struct site_table *table, struct site *site, const struct launch *launch);

/* What site_of_kernel would return, if that is the last site's successor; otherwise NULL. */
static inline struct site *site_foreseen(const struct site_table *table,
                                         const struct launch *launch)
{
    const struct successor *next = table->last ? &table->last->successor : NULL;

    if (!next || !launch->geometry || next->function != launch->handle ||
        next->symbol != launch->symbol || next->context != launch->context_id ||
        next->epoch != RELAXED(agent.module_epoch) ||
        memcmp(next->dimensions, launch->geometry, sizeof next->dimensions) != 0)
        return NULL;
    return next->site;
}

static inline void site_count_launch(struct site_table *table, struct site *site,
                                     enum launch_kind kind)
{
    SET_RELAXED(table->launches[kind], RELAXED(table->launches[kind]) + 1);
    SET_RELAXED(site->launches, RELAXED(site->launches) + 1);
    table->previous[1] = table->previous[0];
    table->previous[0] = (uint32_t)(site->key.name >> 32) + site->key.shape;
    table->last = site;
}
