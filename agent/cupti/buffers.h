/* The memory that CUPTI writes its records into. Lock-free; any thread, unless noted. */
#pragma once

#include <linux/types.h>

#include "agent/base/memory.h"

enum {
    BUFFER_BYTES = 32 << 10,
    MAX_BUFFERS = 16384, /* CUPTI is at fault if it holds more */
};

struct buffers {
    struct pool small, large;
    atomic_uint lent; /* how many CUPTI holds */

    /*
     * Buffers that may still be written to: those since `aged_ns`, and those of the period before.
     */
    struct set_aside *_Atomic recent;
    struct set_aside *older;
    uint64_t aged_ns;
};

/* Raises a fault if it fails. buffers_free accepts what it leaves then. */
int buffers_init(struct buffers *buffers);
void buffers_free(struct buffers *buffers);

/* Returns NULL, after raising a fault, if there is no memory. */
__u8 *buffers_lend(struct buffers *buffers, bool prefers_large, size_t *size);

/* A buffer that may still be written to is set aside for some seconds. */
void buffers_take_back(struct buffers *buffers, __u8 *buffer, bool may_be_written_to);

/* Worker only. Lets the buffers be lent again that have been set aside for long enough. */
void buffers_age(struct buffers *buffers, uint64_t now);
