/* Records NVML's readings of the GPUs that processes can see. */
#pragma once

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
