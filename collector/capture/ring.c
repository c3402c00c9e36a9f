#include "collector/capture/ring.h"

#include <fcntl.h>
#include <gputap/messages.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

int ring_map(struct ring *ring, int file, size_t capacity, uint32_t pid)
{
    size_t size = RING_DATA_OFFSET + capacity;
    int seals = fcntl(file, F_GET_SEALS);
    struct statfs filesystem;
    struct stat status;

    /* Huge pages can be sealed too, but they can run out. */
    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(file, &status) ||
        status.st_size != (off_t)size || fstatfs(file, &filesystem) ||
        filesystem.f_type != TMPFS_MAGIC)
        return -EINVAL;

    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (memory == MAP_FAILED)
        return -errno;
    *ring = (struct ring){.pid = pid,
                          .control = (struct ring_control *)memory,
                          .data = memory + RING_DATA_OFFSET,
                          .capacity = capacity};
    return 0;
}

void ring_unmap(struct ring *ring)
{
    ring->control->is_closed = true;
    madvise((void *)ring->data, ring->capacity, MADV_REMOVE);
    munmap(ring->control, RING_DATA_OFFSET + ring->capacity);
}

static const struct ring_record *next_record(const struct ring *ring)
{
    const struct ring_record *record = (const void *)(ring->data + ring->read % ring->capacity);

    return !ring->is_damaged && record->stamp == ring_stamp(ring->read) ? record : NULL;
}

/* The handler gets a copy, which stays as it was when it was checked. */
static void hand_over(struct ring *ring, const struct ring_record *record, event_handler *handler,
                      void *context)
{
    static struct {
        struct gputap_event head;
        union {
            struct gputap_message message;
            char bytes[GPUTAP_MESSAGE_MAX];
        };
    } event;
    uint32_t size = record->size;

    if (size > sizeof event.bytes) {
        ring->is_damaged = true;
        return;
    }

    size_t start = (ring->read + sizeof *record) % ring->capacity;
    size_t first = MIN(size, ring->capacity - start);
    memcpy(event.bytes, ring->data + start, first);
    memcpy(event.bytes + first, ring->data, size - first);
    event.head = (struct gputap_event){.type = GPUTAP_EVENT_MESSAGE,
                                       .size = size,
                                       .pid = ring->pid,
                                       .events_lost = record->dropped_before};
    ring->read += ring_room_for(size);
    ring->control->read = ring->read;
    ring->messages++;
    if (size >= sizeof event.message && event.message.type == GPUTAP_MSG_KERNELS)
        ring->kernels += event.message.count;
    handler(context, &event, sizeof event.head + size);
}

bool ring_drain(struct ring *ring, size_t most_bytes, event_handler *handler, void *context)
{
    const struct ring_record *record;

    ring->control->pulse++;
    for (uint64_t start = ring->read; (record = next_record(ring));) {
        if (ring->read - start >= most_bytes)
            return false;
        hand_over(ring, record, handler, context);
    }
    return true;
}

static uint64_t excess(uint64_t total, uint64_t part)
{
    return total - MIN(total, part);
}

bool ring_is_busy(const struct ring *ring)
{
    uint64_t dropped = ring->control->dropped.messages;

    return !ring->is_damaged && excess(ring->control->offered.messages, ring->messages) > dropped;
}

void ring_add_losses(const struct ring *ring, bool is_final, struct gputap_losses *losses)
{
    const struct ring_control *control = ring->control;

    losses->events +=
        is_final ? excess(control->offered.messages, ring->messages) : control->dropped.messages;
    losses->kernels +=
        is_final ? excess(control->offered.kernels, ring->kernels) : control->dropped.kernels;
    losses->unreadable += ring->is_damaged;
}
