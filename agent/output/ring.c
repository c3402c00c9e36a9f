#include "agent/output/ring.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "agent/base/log.h"
#include "agent/base/state.h"
#include "agent/output/ring_file.h"
#include "bpf/settings.h"
#include "common/ring.h"

#define SILENT_NS (500 * NS_PER_MS) /* after which we look whether the collector is still there */

/* What decides where a write goes is kept here, out of the collector's reach. */
static struct {
    struct ring_control *control; /* never unmapped: a thread may be writing */
    char *data;
    size_t capacity;
    char path[128];
    unsigned requests;
    atomic_bool is_open;
    _Atomic uint64_t reserved; /* bytes so far */
} ring;

bool ring_is_open(void)
{
    return ring.is_open;
}

unsigned ring_requests(void)
{
    return ring.is_open ? ring.requests : 0;
}

void ring_open(void)
{
    const char *value = secure_getenv(RING_VARIABLE);
    void *memory = NULL;
    char *end;

    if (!value || !*value)
        return;

    unsigned requests = (unsigned)strtoul(value, &end, 10);
    if (end == value || *end != ':') {
        log_warning(RING_VARIABLE "=\"%.60s\": only gputap should set this; ignored", value);
        return;
    }
    snprintf(ring.path, sizeof ring.path, "%s", end + 1);
    ring.capacity = ring_capacity(requests);

    int error = ring_file_share(ring.path, RING_DATA_OFFSET + ring.capacity, &memory);
    if (error == -ENOENT || error == -ECONNREFUSED) {
        log_debug("the collector at %s has left", ring.path);
    } else if (error) {
        log_warning(
            "this process is not recorded: cannot share %zu MB with the collector at %s: %s",
            ring.capacity >> 20, ring.path, strerror(-error));
    } else {
        ring.control = memory;
        ring.data = (char *)memory + RING_DATA_OFFSET;
        ring.requests = requests;
        ring.is_open = true;
    }
}

void ring_tend(void)
{
    static uint64_t heard_ns;
    static uint32_t last_pulse;

    if (!ring.is_open)
        return;

    uint32_t pulse = ring.control->pulse;
    if (pulse != last_pulse || !heard_ns) {
        last_pulse = pulse;
        heard_ns = now_ns();
    }
    if (ring.control->is_closed) {
        ring.is_open = false;
    } else if (now_ns() - heard_ns > SILENT_NS && ring_file_is_abandoned(ring.path)) {
        ring.is_open = false;
        madvise(ring.data, ring.capacity, MADV_REMOVE); /* as the collector would have done */
    }
}

static void tally(struct ring_tally *tally, const struct gputap_message *message)
{
    tally->messages++;
    if (message->type == GPUTAP_MSG_KERNELS)
        tally->kernels += message->count;
}

/* As with BPF, the last quarter is kept for counts, names and status. */
static bool reserve(size_t room, bool is_sample, uint64_t *position)
{
    size_t limit = is_sample ? ring.capacity / 4 * 3 : ring.capacity;

    do {
        uint64_t read = ring.control->read; /* first, so that it cannot be ahead */
        *position = ring.reserved;
        if (*position - read > limit - room)
            return false;
    } while (!atomic_compare_exchange_weak(&ring.reserved, position, *position + room));
    return true;
}

void ring_put(const struct gputap_message *message, size_t size)
{
    uint64_t position;

    /* A forked child has a copy of `reserved`, and would write over its parent's records. */
    if (!ring.is_open || agent.forked || ring.control->is_closed)
        return;
    tally(&ring.control->offered, message);
    if (size > GPUTAP_MESSAGE_MAX ||
        !reserve(ring_room_for(size), IS_SAMPLE(message->type), &position)) {
        tally(&ring.control->dropped, message);
        return;
    }

    struct ring_record *record = (struct ring_record *)(ring.data + position % ring.capacity);
    size_t start = (position + sizeof *record) % ring.capacity;
    size_t first = MIN(size, ring.capacity - start);

    memcpy(ring.data + start, message, first);
    memcpy(ring.data, (const char *)message + first, size - first);
    SET_RELAXED(record->size, (uint32_t)size);
    SET_RELAXED(record->dropped_before, (uint32_t)ring.control->dropped.messages);
    atomic_store_explicit(&record->stamp, ring_stamp(position), memory_order_release);
}
