/*
 * The rule that says when one process's steps have become much slower than they were. Steps are
 * averaged over stretches, of which the last six are compared with the earlier ones. The rule reads
 * no clock: its time is that of the steps. docs/fleet.md has it in words.
 */
#pragma once

#include <gputap/steps.h>

#include "common/base.h"

enum {
    KEPT_STRETCHES = 246,
    KEPT_LOOPS = 3,
};

struct slowdown_rule {
    double factor;
    double lasting_ns; /* six stretches */
};

/* The steps of one anchor. Those of two anchors cannot be compared. */
struct loop_history {
    struct gputap_anchor anchor;
    uint64_t last_used; /* by the slowdown's `steps_taken` */

    double typical_ns;    /* follows the median step */
    double run, mean_run; /* ordinary steps since the last long one, and between long ones */
    double steps, ns;     /* of the stretch in progress */

    double stretches[KEPT_STRETCHES]; /* the mean step of each, oldest first */
    size_t count;

    double reported_ns;   /* the step of the last slowdown, or 0 once that is forgotten */
    double quiet_left_ns; /* until it is */
};

/* All zero is a process without steps. */
struct slowdown {
    struct loop_history loops[KEPT_LOOPS];
    uint64_t steps_taken;
    unsigned reports;

    bool is_due;              /* a slowdown has been found; the caller clears this */
    double before_ns, now_ns; /* its steps */
};

void slowdown_take_step(struct slowdown *slowdown, const struct slowdown_rule *rule,
                        struct gputap_anchor anchor, double ns);

/* Whether the latest steps are still well above those from before the last slowdown. */
bool slowdown_goes_on(const struct slowdown *slowdown, const struct slowdown_rule *rule);

/*
 * Another rank of the job has slowed down, so less evidence will do for this one. Sets `is_due` if
 * it has slowed too.
 */
void slowdown_follow(struct slowdown *slowdown, const struct slowdown_rule *rule);
