#include "agent/cupti/buffers.h"

#include <stdlib.h>

#include "agent/base/problems.h"

enum {
    POOLED_BUFFERS = 512,
    LARGE_BUFFER_BYTES = 512 << 10, /* each request for a buffer holds a launch up */
    LARGE_BUFFERS = 64,
};

int buffers_init(struct buffers *buffers)
{
    if (pool_init(&buffers->small, BUFFER_BYTES, POOLED_BUFFERS) ||
        pool_init(&buffers->large, LARGE_BUFFER_BYTES, LARGE_BUFFERS)) {
        fault(ENOMEM, "out of memory for CUPTI's records");
        return -ENOMEM;
    }
    return 0;
}

static void give_back(struct buffers *buffers, __u8 *buffer)
{
    if (pool_owns(&buffers->small, buffer))
        pool_give(&buffers->small, buffer);
    else if (pool_owns(&buffers->large, buffer))
        pool_give(&buffers->large, buffer);
    else
        free(buffer);
}

void buffers_free(struct buffers *buffers)
{
    give_back(buffers, buffers->set_aside);
    pool_free(&buffers->small);
    pool_free(&buffers->large);
}

/* Refusing a buffer can crash CUPTI before 12.9, so the heap is tried too. */
__u8 *buffers_lend(struct buffers *buffers, bool prefers_large, size_t *size)
{
    __u8 *buffer = prefers_large ? pool_take(&buffers->large) : NULL;

    *size = buffer ? LARGE_BUFFER_BYTES : BUFFER_BYTES;
    if (!buffer)
        buffer = pool_take(&buffers->small);
    if (!buffer && buffers->lent < 2 * MAX_BUFFERS)
        buffer = malloc(BUFFER_BYTES);
    if (buffer) {
        buffers->lent++;
    } else {
        *size = 0;
        fault(ENOMEM, "out of memory for CUPTI's records");
    }
    return buffer;
}

void buffers_take_back(struct buffers *buffers, __u8 *buffer, bool may_be_written_to)
{
    give_back(buffers, may_be_written_to ? atomic_exchange(&buffers->set_aside, buffer) : buffer);
    buffers->lent--;
}
