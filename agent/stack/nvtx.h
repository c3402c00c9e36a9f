/*
 * The NVTX ranges that each thread has pushed. They are followed even while nobody collects,
 * because a range may have been pushed long before a collector comes.
 */
#pragma once

#include <stdint.h>

enum {
    NVTX_MAX_DEPTH = 32,
    NVTX_NAME_MAX = 128 /* with the NUL */
};

/*
 * Is told of each push and pop, on the thread that makes it. Times are CLOCK_REALTIME: `end_ns` is
 * 0 at a push, and `start_ns` is 0 for a range that was pushed before the observer was set.
 */
struct nvtx_observer {
    void (*on_range)(void *context, const char *name, uint64_t start_ns, uint64_t end_ns);
    void *context;
};

/* NULL removes the observer. It must stay valid, since a thread may still be calling it. */
void nvtx_observe(const struct nvtx_observer *next);

/* The name of one of the calling thread's ranges, innermost first, or NULL past the outermost. */
const char *nvtx_range(unsigned depth);
