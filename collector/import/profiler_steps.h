/*
 * A trace's steps, from its ranges ProfilerStep#N. The host may run far ahead of the GPU, so a step
 * lasts until the GPU has done that range's work too, and the next begins no sooner.
 */
#pragma once

#include "collector/import/catalog.h"
#include "collector/import/submissions.h"

struct profiler_step {
    int64_t start, end;
};

struct profiler_steps {
    VEC_FIELDS(struct profiler_step);
};

struct profiler_steps profiler_steps_find(const struct trace *trace,
                                          const struct submissions *submissions);
void profiler_steps_write(const struct profiler_steps *steps, struct catalog *catalog);
