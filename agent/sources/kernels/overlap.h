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

enum {
    FEW_CALLS = 16 /* far fewer than a buffer has records */
};

/* The latest kernel of each stream. Of two streams with one hash, each makes the other forget. */
struct overlaps {
    unsigned batch; /* the caller counts them */
    struct stream_tail {
        uint32_t device, stream, correlation_id;
        unsigned batch;
        uint64_t start, end;
        bool is_in_graph;
    } tails[256];
};

struct own_time {
    uint64_t start; /* from when the kernel had its stream to itself */
    bool is_sure;   /* the kernel ahead was seen; CUPTI's buffers can come in any order */
};

/* Give it every kernel's record. */
static inline struct own_time overlaps_note(struct overlaps *overlaps,
                                            const struct cupti_kernel *kernel)
{
    struct stream_tail *tail =
        &overlaps->tails[hash_mix(kernel->device, kernel->stream) % COUNT_OF(overlaps->tails)];
    bool follows = tail->device == kernel->device && tail->stream == kernel->stream &&
                   tail->start <= kernel->start;
    bool is_sure = follows && (tail->batch == overlaps->batch || tail->end > kernel->start ||
                               kernel->correlation_id - tail->correlation_id < FEW_CALLS);
    /* Nothing overlaps a graph from outside, and later replays may have overwritten its times. */
    bool may_overlap = !tail->is_in_graph || tail->correlation_id == kernel->correlation_id;
    uint64_t busy_until = follows && may_overlap ? tail->end : 0;

    if (!kernel->start || kernel->end < kernel->start)
        return (struct own_time){kernel->start, false};
    *tail = (struct stream_tail){kernel->device,  kernel->stream, kernel->correlation_id,
                                 overlaps->batch, kernel->start,  MAX(busy_until, kernel->end),
                                 kernel->graph_id};
    return (struct own_time){CLAMP(busy_until, kernel->start, kernel->end), is_sure};
}
