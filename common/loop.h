/*
 * Tells which of a program's loops is its step. A kernel that recurs cuts its thread's launches
 * into passes. In a language model, one kernel does so at every layer, another at every token and a
 * third at every request. docs/steps.md gives the rule.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    LEAST_PASSES = 3,
    JUDGED_PASSES = 256,
    GRAPH_LAUNCHES = 64, /* what a graph's launch counts for in a pass */
};

struct pass {
    uint64_t ns;
    uint32_t launches;
    bool has_wait; /* the thread waited for the GPU in it */
};

enum loop_fit {
    NO_STEP,
    ROUGH_STEP, /* its passes are alike, but not the same */
    SURE_STEP,
};

struct loop {
    enum loop_fit fit;
    double evenness; /* 1 less the share of its launches by which passes differ from the median */
    double mean_ns, launches_per_ns;
};

/* From at most JUDGED_PASSES passes. */
struct loop loop_judge(const struct pass *passes, size_t count);

/* Whether it makes a clearly better step than `other`. */
bool loop_beats(const struct loop *loop, const struct loop *other);
