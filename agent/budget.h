/*
 * The overhead budget. A third of it each may go to timing eager launches and to timing graphs,
 * by what a pick is measured to cost as the program runs. The rest is left for counting launches.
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
    uint64_t launches[LAUNCH_KINDS], ns;
    unsigned threads[LAUNCH_KINDS]; /* that have launched lately */
};

void budget_update(const struct workload *workload);

/* What long trace windows have cost the program since the last call. Worker only. */
double budget_take_long_window_cost(void);
