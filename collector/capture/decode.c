#include "collector/capture/decode.h"

#include <string.h>

#define HEAVIEST 1e12

static void copy_padded(void *to, size_t size, const void *from, size_t available)
{
    if (available >= size) {
        memcpy(to, from, size);
        return;
    }
    memcpy(to, from, available);
    memset((char *)to + available, 0, size - available);
}

static enum event_kind decode_message(struct event *event, const uint8_t *data, size_t size)
{
    static const enum event_kind arrays[] = {
        [GPUTAP_MSG_COUNTS] = EVENT_COUNTS,   [GPUTAP_MSG_DEVICE] = EVENT_DEVICE,
        [GPUTAP_MSG_CALLS] = EVENT_CALLS,     [GPUTAP_MSG_OPERATIONS] = EVENT_OPERATIONS,
        [GPUTAP_MSG_STREAMS] = EVENT_STREAMS, [GPUTAP_MSG_RANGES] = EVENT_RANGES,
        [GPUTAP_MSG_TALLIES] = EVENT_TALLIES,
    };
    struct gputap_message head;

    copy_padded(&head, sizeof head, data, size);
    if (head.tail < sizeof head || head.tail > size ||
        (size_t)head.count * MAX(head.stride, sizeof(uint64_t)) > size - head.tail)
        return EVENT_MALFORMED;
    event->instance = head.instance;
    event->tail = data + head.tail;
    event->tail_size = size - head.tail;
    event->stride = head.stride;
    event->count = head.count;

    switch (head.type) {
    case GPUTAP_MSG_STATUS:
        copy_padded(&event->status, sizeof event->status, data, head.tail);
        event->status.reason[sizeof event->status.reason - 1] = '\0';
        event->has_front = head.tail > offsetof(struct gputap_status, note);
        return EVENT_STATUS;
    case GPUTAP_MSG_KERNELS:
        copy_padded(&event->timed, sizeof event->timed, data, head.tail);
        return EVENT_KERNELS;
    case GPUTAP_MSG_NAME:
        copy_padded(&event->definition, sizeof event->definition, data, head.tail);
        event->tail_size = strnlen((const char *)event->tail, event->tail_size);
        return event->tail_size <= GPUTAP_NAME_MAX ? EVENT_NAME : EVENT_MALFORMED;
    case GPUTAP_MSG_LAUNCH:
        copy_padded(&event->launch, sizeof event->launch, data, head.tail);
        return event->launch.weight >= 1 && event->launch.weight <= HEAVIEST ? EVENT_LAUNCH
                                                                             : EVENT_MALFORMED;
    case GPUTAP_MSG_PC_SAMPLES:
        copy_padded(&event->pc_samples, sizeof event->pc_samples, data, head.tail);
        return EVENT_PC_SAMPLES;
    case GPUTAP_MSG_STACK:
        copy_padded(&event->stack, sizeof event->stack, data, head.tail);
        return EVENT_STACK;
    case GPUTAP_MSG_PARTITION:
        copy_padded(&event->partition, sizeof event->partition, data, head.tail);
        return EVENT_PARTITION;
    case GPUTAP_MSG_STEPS:
        copy_padded(&event->steps, sizeof event->steps, data, head.tail);
        return EVENT_STEPS;
    case GPUTAP_MSG_CENSUS:
        copy_padded(&event->census, sizeof event->census, data, head.tail);
        return EVENT_CENSUS;
    case GPUTAP_MSG_HOST_SAMPLE:
        copy_padded(&event->host_sample, sizeof event->host_sample, data, head.tail);
        return EVENT_HOST_SAMPLE;
    case GPUTAP_MSG_MEMORY:
        copy_padded(&event->memory, sizeof event->memory, data, head.tail);
        return EVENT_MEMORY;
    case GPUTAP_MSG_PAUSE:
        copy_padded(&event->pause, sizeof event->pause, data, head.tail);
        return EVENT_PAUSE;
    case GPUTAP_MSG_THREAD:
        copy_padded(&event->thread, sizeof event->thread, data, head.tail);
        return EVENT_THREAD;
    default:
        return head.type < COUNT_OF(arrays) ? arrays[head.type] : EVENT_UNKNOWN;
    }
}

/* Whatever follows a string's end in the ring buffer is left over from earlier events. */
static void take_name(struct event *event, const char name[static 256])
{
    *(char *)mempcpy(event->name, name, strnlen(name, sizeof event->name - 1)) = '\0';
}

static bool is_graph_call(int32_t cbid)
{
    return cbid == 311 || cbid == 312 || cbid == -514 || cbid == -515;
}

static enum event_kind decode_correlation(struct event *event, const void *data, size_t size)
{
    struct gputap_correlation_event raw;

    copy_padded(&raw, sizeof raw, data, size);
    event->launch = (struct gputap_launch){
        .site.graph_id = is_graph_call(raw.cbid) ? GPUTAP_OTHER_GRAPHS : 0,
        .time_ns = raw.time_ns,
        .weight = 1,
        .correlation_id = raw.correlation_id,
        .cbid = raw.cbid,
        .tid = raw.head.tid,
    };
    take_name(event, raw.name);
    return EVENT_LAUNCH;
}

static enum event_kind decode_kernel(struct event *event, const void *data, size_t size)
{
    struct gputap_kernel_event raw;

    copy_padded(&raw, sizeof raw, data, size);
    event->only_kernel = (struct gputap_kernel){.start_ns = raw.start_ns,
                                                .end_ns = raw.end_ns,
                                                .correlation_id = raw.correlation_id,
                                                .graph_id = raw.graph_id,
                                                .device = raw.device,
                                                .stream = raw.stream};
    event->timed = (struct gputap_kernels){.timing = GPUTAP_TRACED};
    event->tail = (const uint8_t *)&event->only_kernel;
    event->tail_size = event->stride = sizeof event->only_kernel;
    event->count = 1;
    take_name(event, raw.name);
    return EVENT_KERNELS;
}

static enum event_kind decode_error(struct event *event, const void *data, size_t size)
{
    copy_padded(&event->error, sizeof event->error, data, size);
    event->error.message[sizeof event->error.message - 1] = '\0';
    event->error.component[sizeof event->error.component - 1] = '\0';
    return EVENT_ERROR;
}

void event_decode(struct event *event, const void *data, size_t size)
{
    struct gputap_event head;

    copy_padded(&head, sizeof head, data, size);
    event->pid = head.pid;

    event->events_lost = head.events_lost;
    event->from_parcagpu = head.type != GPUTAP_EVENT_MESSAGE;
    event->instance = event->tail_size = event->stride = event->count = 0;
    event->tail = data;

    if (size < sizeof head || head.size > size - sizeof head)
        event->kind = EVENT_MALFORMED;
    else if (head.type == GPUTAP_EVENT_MESSAGE)
        event->kind = decode_message(event, (const uint8_t *)data + sizeof head, head.size);
    else if (head.type == GPUTAP_EVENT_CORRELATION)
        event->kind = decode_correlation(event, data, size);
    else if (head.type == GPUTAP_EVENT_KERNEL)
        event->kind = decode_kernel(event, data, size);
    else if (head.type == GPUTAP_EVENT_ERROR)
        event->kind = decode_error(event, data, size);
    else
        event->kind = EVENT_UNKNOWN;
}

void event_element(const struct event *event, size_t index, void *element, size_t size)
{
    copy_padded(element, size, event->tail + index * event->stride, event->stride);
}

bool event_next_frame(const struct event *event, size_t *offset, struct event_frame *frame)
{
    struct gputap_frame header;

    if (event->tail_size - *offset < sizeof header)
        return false;
    memcpy(&header, event->tail + *offset, sizeof header);
    *offset += sizeof header;
    if (header.size > event->tail_size - *offset)
        return false;
    *frame = (struct event_frame){header.kind, (const char *)event->tail + *offset, header.size};
    *offset += header.size;
    return true;
}

bool event_shows_work(const struct event *event)
{
    return event->kind == EVENT_LAUNCH || event->kind == EVENT_COUNTS ||
           event->kind == EVENT_CALLS || event->kind == EVENT_OPERATIONS;
}
