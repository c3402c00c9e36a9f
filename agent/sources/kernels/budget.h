/*
 * The overhead budget. A share of it each may go to timing eager launches and to timing graphs,
 * by what a pick is measured to cost as the program runs. The rest is left for counting launches.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "agent/base/launch.h"

/* What a pick found in its stream. Delaying a launch matters only if the GPU waits for it. */
enum stream_sight {
    STREAM_UNSEEN, /* the pick had no events */
    STREAM_IDLE,
    STREAM_BUSY,
};

static inline enum stream_sight sight_of(bool was_idle)
{
    return was_idle ? STREAM_IDLE : STREAM_BUSY;
}

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): `spent` has its own cache line
struct budget {
    /* What the budget allows at present. Launching threads read these. */
    _Atomic double picks_per_second[LAUNCH_KINDS]; /* for each thread */
    _Atomic float untimed_need; /* the need of an eager site that has not been timed yet */

    /* What has been spent since the last tick. */
    _Alignas(64) struct {
        _Atomic uint64_t ns, picks;
    } spent[LAUNCH_KINDS];
    _Atomic uint64_t long_window_nodes;

    /* The share of eager launches that find the GPU waiting for them, as a ratio of fading sums. */
    _Atomic double exposed_weight, total_weight;
    _Atomic float typical_duration;
    atomic_uint busy_sights; /* in a row */

    /* Fading sums; worker only. */
    double room; /* the part of the budget that counting leaves, from 1/3 to 1 */
    struct {
        double launches, ns;
    } graph_pace;
    struct {
        double ns, picks;
    } cost[LAUNCH_KINDS];
};

/* `budget` must be all zero. */
void budget_init(struct budget *budget);

/* Launching threads: the time that a traced launch took from its thread. */
void budget_charge(struct budget *budget, enum launch_kind kind, bool picked, uint64_t cost_ns);

/* Record readers: graph kernels that were traced, kept or not. */
void budget_charge_graph_kernels(struct budget *budget, uint64_t count, bool in_long_window);

/* One thread at a time: a timed eager kernel. */
void budget_note_kernel(struct budget *budget, double weight, enum stream_sight sight,
                        float duration_ns);

/* What the worker saw in one tick. */
struct workload {
    uint64_t launches[LAUNCH_KINDS], ns;
    unsigned threads[LAUNCH_KINDS]; /* that have launched lately */
    bool has_callbacks;             /* CUPTI is in the process */
    bool is_all_traced;             /* a long trace window is open */
    bool is_unlimited;              /* a collector has lifted the budget */
    uint64_t collected_ns;          /* since the newest collector came */
};

/* Worker only. Returns what a long trace window cost the program in that tick. */
double budget_update(struct budget *budget, const struct workload *workload);
