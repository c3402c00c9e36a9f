/*
 * A dependent launch starts while the kernel ahead of it still runs, and waits for that. The time
 * that two kernels of one stream share belongs to the first, which was working.
 *
 * For the threads that read records, with the correlation lock held.
 */
#pragma once

#include "common/base.h"
#include "common/cupti_abi.h"
#include "common/hash.h"

/* The latest kernel of each stream. Of two streams with one hash, each makes the other forget. */
struct overlaps {
    struct stream_tail {
        uint32_t device, stream;
        uint64_t start, end;
    } tails[256];
};

/* Returns when the kernel had its stream to itself. Give it every record, in CUPTI's order. */
static inline uint64_t overlaps_own_start(struct overlaps *overlaps,
                                          const struct cupti_kernel *kernel)
{
    struct stream_tail *tail =
        &overlaps->tails[hash_mix(kernel->device, kernel->stream) % COUNT_OF(overlaps->tails)];
    bool follows = tail->device == kernel->device && tail->stream == kernel->stream &&
                   tail->start <= kernel->start;
    uint64_t busy_until = follows ? tail->end : 0;

    if (!kernel->start || kernel->end < kernel->start)
        return kernel->start;
    *tail = (struct stream_tail){kernel->device, kernel->stream, kernel->start,
                                 MAX(busy_until, kernel->end)};
    return CLAMP(busy_until, kernel->start, kernel->end);
}
