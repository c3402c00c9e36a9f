/*
 * Samples the performance counters of each GPU on which a process has run something, in a helper
 * for each. It is for the collecting thread. Set the first three fields, and leave the rest zero.
 */
#pragma once

#include "collector/capture/decode.h"
#include "collector/hardware/pm_sampler.h"
#include "collector/util/table.h"

struct counters {
    void (*take)(void *context, const struct gpu_key *gpu, const struct pm_batch *batch);
    void *context;
    bool trusts_processes; /* they have the collector's rights, so it may load their CUPTI */

    struct table processes; /* a PID to what is known of that process */
    struct table gpus;      /* struct gpu_key to its helper */
    struct table uses;      /* struct counted_use to an id in `gpus`, or NO_ID */
};

struct counted_use {
    uint32_t pid, device;
};

void counters_take_event(struct counters *counters, const struct event *event);

/* Call often. It does not wait. */
void counters_poll(struct counters *counters);

/* Ends the sampling, and waits a few seconds at most for the last samples. */
void counters_stop(struct counters *counters);

/* Why the use with this id in `uses` lacks some or all of its samples, or "". */
const char *counters_problem(const struct counters *counters, uint32_t use);

void counters_free(struct counters *counters);
