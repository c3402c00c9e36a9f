#include "agent/output/queue.h"

#include <string.h>

#include "agent/output/probes.h"
#include "common/base.h"

/* Each message follows its size. A size of 0 means that the next one is at the start. */
#define ROOM_FOR(size) (sizeof(uint64_t) + roundup(size, sizeof(uint64_t)))

void queue_put(struct message_queue *queue, const struct gputap_message *message, size_t size)
{
    size_t put = RELAXED(queue->put), offset = put % sizeof queue->bytes;
    size_t skipped =
        offset + ROOM_FOR(size) > sizeof queue->bytes ? sizeof queue->bytes - offset : 0;
    uint64_t header = 0;

    if (put + skipped + ROOM_FOR(size) - queue->sent > sizeof queue->bytes) {
        message_send(message, size);
        return;
    }
    if (skipped) {
        memcpy(queue->bytes + offset, &header, sizeof header);
        offset = 0;
    }
    header = size;
    memcpy(mempcpy(queue->bytes + offset, &header, sizeof header), message, size);
    atomic_store_explicit(&queue->put, put + skipped + ROOM_FOR(size), memory_order_release);
}

void queue_send(struct message_queue *queue)
{
    for (size_t sent = queue->sent, put = queue->put; sent < put; queue->sent = sent) {
        size_t offset = sent % sizeof queue->bytes;
        uint64_t size;

        memcpy(&size, queue->bytes + offset, sizeof size);
        if (size)
            message_send((const struct gputap_message *)(queue->bytes + offset + sizeof size),
                         size);
        sent += size ? ROOM_FOR(size) : sizeof queue->bytes - offset;
    }
}
