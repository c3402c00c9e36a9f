/* SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only */
/*
 * The message about GPU memory, which docs/incidents.md explains. The rules of <gputap/messages.h>
 * hold. Times are CLOCK_MONOTONIC.
 */
#ifndef GPUTAP_MEMORY_H
#define GPUTAP_MEMORY_H

#include <gputap/messages.h>

/* What a process has on one GPU at one moment. The first two add up to all that is known of. */
struct gputap_memory_level {
    __u64 driver_bytes;    /* allocated from the driver, other than by PyTorch's cache */
    __u64 reserved_bytes;  /* by PyTorch's caching allocator */
    __u64 allocated_bytes; /* the part of those that tensors have */
};

/*
 * The fixed part of GPUTAP_MSG_MEMORY: one GPU's memory now, and at its peak since the message
 * before. It comes every few seconds, and at once when an allocation fails.
 */
struct gputap_memory_use {
    struct gputap_message head;
    __u64 time_ns;
    __u32 device;
    __u32 failures; /* allocations that have failed since the message before */
    __u32 retries;  /* likewise, times that the driver has refused PyTorch's cache */
    __u32 lost;     /* likewise, allocations that there was no room to follow */
    struct gputap_memory_level now, peak;
    __u64 most_used_bytes; /* driver_bytes plus allocated_bytes, at its highest in that time */
    __u64 gpu_used_bytes, gpu_total_bytes; /* of all processes; 0 if the driver does not say */

    /* Of the allocation that has just failed, if any. A place is that of a GPUTAP_MSG_STACK. */
    __u64 request_bytes, request_place;
};

enum gputap_holder_flag {
    GPUTAP_HOLDS_TENSORS = 1 << 0,    /* a part of allocated_bytes, and not of driver_bytes */
    GPUTAP_STACK_IS_GUESSED = 1 << 1, /* it is that of an earlier allocation that seemed alike */
};

/* Element of its tail: the allocations with one stack. Only the largest holders are listed. */
struct gputap_holder {
    __u64 place;             /* or 0 */
    __u64 bytes, peak_bytes; /* at the two moments */
    __u32 blocks;            /* allocations, now */
    __u32 flags;             /* enum gputap_holder_flag */
};

#endif
