/*
 * Writes host samples for a trace. The agent looks at the host at random moments; here every
 * stretch of time with one stack is a sample of just that weight, so their sums are exact.
 */
#pragma once

#include "collector/import/nesting.h"
#include "collector/import/profiler_steps.h"

/* A time in which no GPU had work, either running or queued. */
struct starved {
    int64_t start, end;
    uint32_t thread; /* that ended it */
};

struct host_sample {
    int64_t start, end;
    uint32_t flags, stack, thread;
};

struct host_sampler {
    struct nesting *nesting;
    VEC(struct starved) starved;
    size_t next_starved;
    int64_t end;                   /* of the time to be sampled */
    const struct host_event *wait; /* the latest call that waits for the GPU, or NULL */
    struct host_sample pending;    /* it grows until its stack or flags change */
};

/* Samples cover the steps, and all from the first GPU event to the last. */
void host_sampler_init(struct host_sampler *sampler, struct nesting *nesting,
                       const struct submissions *submissions, const struct profiler_steps *steps);

/* Samples up to that time, and moves the nesting there. Every earlier event must be in it. */
void host_sampler_advance(struct host_sampler *sampler, int64_t until);

/* Samples what is left, and frees the sampler. */
void host_sampler_finish(struct host_sampler *sampler);
