/*
 * The latest readings of the GPUs that are being watched. There is one monitor in the collector,
 * for the collecting thread alone, and none of its functions waits. Its helper runs only while some
 * GPU is watched, since a process that has NVML open keeps others from resetting a GPU.
 */
#pragma once

#include "collector/hardware/reading.h"

struct watched_gpu {
    struct gpu_reading reading;
    uint64_t serial; /* of that reading, among those of all GPUs; 0 before the first */
    uint64_t watched_ns, asked_ns;
    bool awaits_answer;
};

/* Keeps the GPU watched for some seconds. NULL if it cannot be. Valid until the next call here. */
const struct watched_gpu *monitor_watch(struct gpu_key key);

/* Call often. It asks for readings, and takes those that have come. */
void monitor_poll(void);

/* Forgets all GPUs, and ends the helper. */
void monitor_stop(void);

/* The GPUs that are watched, from 0 up; NULL after the last. */
const struct watched_gpu *monitor_gpu(size_t index);
