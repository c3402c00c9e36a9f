/*
 * The NVTX ranges that each thread has pushed. They are followed even while nobody collects,
 * because a range may have been pushed long before a collector comes.
 */
#pragma once

enum {
    NVTX_MAX_DEPTH = 32,
    NVTX_NAME_MAX = 128 /* with the NUL */
};

/* The name of one of the calling thread's ranges, innermost first, or NULL past the outermost. */
const char *nvtx_range(unsigned depth);
