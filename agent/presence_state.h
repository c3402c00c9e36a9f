/* The state that presence.c, visits.c and transition.c share. Worker only. */
#pragma once

#include "agent/allowance.h"
#include "agent/cupti/session.h"
#include "agent/front/hold.h"
#include "agent/sources/set.h"
#include "common/base.h"

#define CHECK_NS (10 * NS_PER_MS) /* how often a visit is tended */

enum whereabouts {
    CUPTI_AWAY,
    CUPTI_VISITING,
    CUPTI_RESIDENT,
};

struct presence {
    struct source_set *sources;
    void (*after_cupti_starts)(void);
    struct session_options session;
    enum whereabouts whereabouts;
    struct allowance allowance;
    struct hold hold;
    bool is_wanted;           /* somebody collects */
    bool keeps_front;         /* although CUPTI is resident */
    uint64_t front_leaves_ns; /* until then */

    bool has_looked;          /* for CUPTI's library */
    char unusable[400];       /* why CUPTI can never start, or "" */
    bool has_warned;          /* that it is unusable */
    const char *why_resident; /* "" if a setting asks for that, and NULL if nothing does */
    bool is_refused;          /* the last visit of the agent's own choosing was */
    const char *why_refused;  /* unless that will soon pass */
    const char *obstacle;     /* to the last attempt to come or go, or NULL if that worked */
    uint64_t retry_ns, backoff_ns;

    /* Of the present visit, or the last. */
    unsigned visits;
    bool is_from_start; /* it began in cuInit */
    bool has_said_it_stays;
    uint64_t began_ns, ended_ns, overdue_ns;
    double cost_before_ns; /* the sources' long_window_ns as it began */
};

static inline struct source_context *context_of(const struct presence *presence)
{
    return &presence->sources->context;
}
