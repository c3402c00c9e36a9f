/*
 * The overhead budget. A third of it each may go to counting eager launches, to timing them and
 * to timing graphs; what each costs is measured as the program runs.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "agent/options.h"

/* What the budget allows at present. The worker writes it; launching threads read it. */
struct allowance {
    _Atomic double picks_per_second[LAUNCH_KINDS]; /* for each thread */
    _Atomic float untimed_need; /* the need of an eager site that has not been timed yet */
    double counted_share;       /* of the time; worker only */
};

extern struct allowance allowance;

/* Launching threads: the time that a traced launch took from its thread. */
void budget_charge(enum launch_kind kind, bool picked, uint64_t cost_ns);

/* Record readers: graph kernels that were traced, kept or not. */
void budget_charge_graph_kernels(uint64_t count);

/* Record readers, one at a time: a kept eager kernel, and how long it waited for the GPU. */
void budget_note_kernel(double weight, int64_t waited_ns, uint64_t duration_ns);

/* What the worker saw in one tick. */
struct workload {
    double seconds;
    uint64_t eager_launches, eager_counted, graph_launches;
    unsigned threads[LAUNCH_KINDS]; /* that have launched lately */
};

void budget_reset(void);
void budget_update(const struct workload *workload);
