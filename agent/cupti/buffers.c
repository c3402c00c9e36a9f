#include "agent/cupti/buffers.h"

#include <stdlib.h>

#include "agent/base/problems.h"

enum {
    POOLED_BUFFERS = 512,
    LARGE_BUFFER_BYTES = 512 << 10, /* each request for a buffer holds a launch up */
    LARGE_BUFFERS = 64,
};

#define SET_ASIDE_NS (5 * NS_PER_S) /* at least; far longer than a thread takes over a record */

struct set_aside {
    struct set_aside *next;
    __u8 *buffer;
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

static void give_back_all(struct buffers *buffers, struct set_aside *list)
{
    while (list) {
        struct set_aside *next = list->next;

        give_back(buffers, list->buffer);
        free(list);
        list = next;
    }
}

void buffers_free(struct buffers *buffers)
{
    give_back_all(buffers, buffers->recent);
    give_back_all(buffers, buffers->older);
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

/* Without memory to list it in, the buffer is never used again. */
static void set_aside(struct buffers *buffers, __u8 *buffer)
{
    struct set_aside *entry = malloc(sizeof *entry);

    if (!entry)
        return;
    *entry = (struct set_aside){buffers->recent, buffer};
    while (!atomic_compare_exchange_weak(&buffers->recent, &entry->next, entry))
        ;
}

void buffers_take_back(struct buffers *buffers, __u8 *buffer, bool may_be_written_to)
{
    if (may_be_written_to)
        set_aside(buffers, buffer);
    else
        give_back(buffers, buffer);
    buffers->lent--;
}

void buffers_age(struct buffers *buffers, uint64_t now)
{
    if (now - buffers->aged_ns < SET_ASIDE_NS)
        return;
    give_back_all(buffers, buffers->older);
    buffers->older = atomic_exchange(&buffers->recent, NULL);
    buffers->aged_ns = now;
}
