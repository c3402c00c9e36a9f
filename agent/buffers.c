#include "agent/buffers.h"

#include <errno.h>
#include <stdlib.h>

#include "agent/memory.h"
#include "agent/problems.h"
#include "agent/state.h"

enum {
    POOLED_BUFFERS = 512,
    LARGE_BUFFER_BYTES = 512 << 10, /* for timelines: each request holds a launch up */
    LARGE_BUFFERS = 64,
};

static struct pool small, large;
static atomic_uint lent;
static __u8 *_Atomic set_aside;

int buffers_init(void)
{
    if (pool_init(&small, BUFFER_BYTES, POOLED_BUFFERS) ||
        pool_init(&large, LARGE_BUFFER_BYTES, LARGE_BUFFERS)) {
        fault(ENOMEM, "out of memory for CUPTI's records");
        return -ENOMEM;
    }
    return 0;
}

/* Called inside a traced launch. Refusing a buffer can crash CUPTI before 12.9, so try hard. */
void buffers_lend(__u8 **buffer, size_t *size, size_t *max_records)
{
    int saved_errno = errno;

    *buffer = agent.sends_operations ? pool_take(&large) : NULL;
    *size = *buffer ? LARGE_BUFFER_BYTES : BUFFER_BYTES;
    if (!*buffer)
        *buffer = pool_take(&small);
    if (!*buffer && lent < 2 * MAX_BUFFERS)
        *buffer = malloc(BUFFER_BYTES);
    if (*buffer)
        lent++;
    else
        fault(ENOMEM, "out of memory for CUPTI's records");
    *size = *buffer ? *size : 0;
    *max_records = 0;
    errno = saved_errno;
}

void buffers_take_back(__u8 *buffer, bool may_be_written_to)
{
    if (may_be_written_to)
        buffer = atomic_exchange(&set_aside, buffer);
    if (pool_owns(&small, buffer))
        pool_give(&small, buffer);
    else if (pool_owns(&large, buffer))
        pool_give(&large, buffer);
    else
        free(buffer);
    lent--;
}

unsigned buffers_lent(void)
{
    return lent;
}
