/* One process's steps and idle share for /metrics. */
#pragma once

#include "collector/serve/series.h"

/* Sums that fade, so that they are of the last half minute or so. */
struct recent_pace {
    double ns, busy_ns, steps, steps_ns;
};

struct pace {
    double steps, steps_ns; /* running totals, to which the segments add */

    uint64_t updated_ns;
    struct recent_pace before; /* the totals at that time */
    struct recent_pace recent;
};

/* Call about once a second. */
void pace_update(struct pace *pace, const struct series *series, uint64_t now);

/* NAN while there is no loop, or no GPU time. */
double pace_step_seconds(const struct pace *pace);
double pace_idle_share(const struct pace *pace);
