/* What the agent keeps of one NVTX range. */
#pragma once

#include <stdint.h>

enum {
    NVTX_MAX_DEPTH = 32,
    NVTX_NAME_MAX = 128 /* with the NUL */
};

struct nvtx_range {
    uint64_t start_ns; /* CLOCK_REALTIME; 0 unless there was an observer then */
    uint32_t tid;      /* of the thread that started it, or 0 for the calling thread */
    char name[NVTX_NAME_MAX];
};
