/* Records NVML's readings of the GPUs that processes can see, and samples of their counters. */
#pragma once

#include "collector/hardware/counter_sample.h"
#include "collector/hardware/gpu_key.h"
#include "collector/recorder/dictionary.h"

struct hardware_recorder {
    struct dictionary *dictionary;
    uint64_t started_ns;
    bool says_problems;  /* on standard error, for a collector that shows no report */
    uint64_t old_serial; /* readings up to this one have been recorded */
};

/* Call it more often than readings come, with the processes that are open. */
void hardware_record(struct hardware_recorder *recorder, struct process *const *processes,
                     size_t count);

void hardware_write_samples(struct dictionary *dictionary, const struct gpu_key *gpu,
                            const struct counter_sample *samples, size_t count);
void hardware_write_counted(struct dictionary *dictionary, const struct process *process,
                            uint32_t device, const char *problem);
