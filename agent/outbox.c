#include "agent/outbox.h"

#include <string.h>

#include "agent/probes.h"
#include "common/base.h"

/* Each message follows its size. A size of 0 means that the next one is at the start. */
#define ROOM_FOR(size) (sizeof(uint64_t) + roundup(size, sizeof(uint64_t)))

void outbox_put(struct outbox *outbox, const struct gputap_message *message, size_t size)
{
    size_t put = RELAXED(outbox->put), offset = put % sizeof outbox->bytes;
    size_t skipped =
        offset + ROOM_FOR(size) > sizeof outbox->bytes ? sizeof outbox->bytes - offset : 0;
    uint64_t header = 0;

    if (put + skipped + ROOM_FOR(size) - outbox->sent > sizeof outbox->bytes) {
        message_send(message, size);
        return;
    }
    if (skipped) {
        memcpy(outbox->bytes + offset, &header, sizeof header);
        offset = 0;
    }
    header = size;
    memcpy(mempcpy(outbox->bytes + offset, &header, sizeof header), message, size);
    atomic_store_explicit(&outbox->put, put + skipped + ROOM_FOR(size), memory_order_release);
}

void outbox_send(struct outbox *outbox)
{
    for (size_t sent = outbox->sent, put = outbox->put; sent < put; outbox->sent = sent) {
        size_t offset = sent % sizeof outbox->bytes;
        uint64_t size;

        memcpy(&size, outbox->bytes + offset, sizeof size);
        if (size)
            message_send((const struct gputap_message *)(outbox->bytes + offset + sizeof size),
                         size);
        sent += size ? ROOM_FOR(size) : sizeof outbox->bytes - offset;
    }
}
