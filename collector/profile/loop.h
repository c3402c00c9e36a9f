/*
 * What a profile knows of a process's loop: its steps, and what went on while they ran. A start-up
 * or a shut-down would pass for idle time, so ticks and host samples count as the loop's only once
 * a step has ended after them.
 */
#pragma once

#include <gputap/steps.h>

#include "collector/profile/spans.h"
#include "collector/recording/format.h"
#include "collector/util/table.h"

/* A sum over the whole recording, and its part from within the loop. */
struct looped {
    double all, in_loop;
    double pending; /* since the last step ended */
};

/* The steps of one anchor. */
struct step_series {
    struct anchor_fields anchor;
    double count, ns;
    struct span span;
    VEC(float) durations; /* all of them, or a fair choice of some thousands */
};

/* The key of a host sample's sums. */
struct host_key {
    uint32_t flags, stack;
};

struct host_amounts {
    double ns, squares, samples;
};

struct host_sums {
    struct looped ns, squares, samples; /* the second is of their weights, which `ns` adds up */

    /* The part of those that came after the tick with a launch that ended at `after_ns`. */
    struct host_amounts trailing;
    int64_t after_ns;
};

struct process_loop {
    VEC(struct step_series) series; /* the one that had the latest step comes last */
    struct looped ticks_ns;
    bool counts_tick;      /* the one that is being read may be of the loop, and is typical of it */
    struct span launching; /* from its first tick with a launch to its last */
    struct table host;     /* struct host_key to struct host_sums */
    struct ids pending_strata, pending_host;
};

/* The series that is the process's step, or NULL if it has none. */
const struct step_series *loop_steps(const struct process_loop *loop);

/* Finds or adds the anchor's series, and makes it the latest. */
struct step_series *loop_series(struct process_loop *loop, struct anchor_fields anchor);

double step_quantile(const struct step_series *series, double fraction);
double step_margin(const struct step_series *series); /* of the mean, at 95% */
void step_series_add(struct step_series *series, struct span step);

/* How long host samples found the process waiting for the GPU after its last launch. */
double loop_last_wait_ns(const struct process_loop *loop);

void loop_free(struct process_loop *loop);
