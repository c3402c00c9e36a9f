/* A call that takes or gives back GPU memory, as the front reports it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    MOST_MEMORY_DEVICES = 64
};

enum memory_action {
    MEMORY_NOTHING,
    MEMORY_ALLOCATE,
    MEMORY_FREE,
    MEMORY_FAIL, /* the GPU had no room */

    /* Virtual memory: a block has a handle, and lasts while that is retained or mapped. */
    MEMORY_CREATE,
    MEMORY_RETAIN,
    MEMORY_RELEASE,
    MEMORY_MAP,
    MEMORY_UNMAP,

    MEMORY_END_CONTEXT, /* `context`; or if that is NULL, the primary context of `device` */
};

struct memory_call {
    enum memory_action action;
    bool is_tensor; /* PyTorch's cache hands it out, and not the driver */
    bool is_pooled; /* it is from a stream-ordered pool */
    uint32_t device;
    uint64_t address, handle, bytes;
    const void *context;
};
