/*
 * The helper that samples one GPU's performance counters. It takes one struct pm_request, and sends
 * batches until it fails or its socket is shut for writing.
 */
#pragma once

#include <limits.h>

#include "collector/hardware/counter_sample.h"
#include "collector/hardware/gpu_key.h"
#include "collector/hardware/vendor.h"

#define PM_HELPER "gputap-counters"

enum {
    BATCH_SAMPLES = 1024
};

struct pm_request {
    struct gpu_key gpu;
    char cupti[PATH_MAX]; /* the library to try first, or "" */
};

struct pm_batch {
    char problem[PROBLEM_BYTES]; /* "", unless this is the last */
    uint32_t count;
    struct counter_sample samples[BATCH_SAMPLES];
};
