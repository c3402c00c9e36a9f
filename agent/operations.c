#include "agent/operations.h"

#include <gputap/timeline.h>

#include "agent/probes.h"
#include "common/base.h"

static struct {
    struct gputap_message head;
    struct gputap_operation at[200];
} operations;

static struct {
    struct gputap_message head;
    struct gputap_stream at[80];
} streams;

struct gputap_kernel kernel_as_message(const struct cupti_kernel *kernel, const struct name *name)
{
    return (struct gputap_kernel){
        .start_ns = kernel->start,
        .end_ns = kernel->end,
        .name = name_id(name),
        .correlation_id = kernel->correlation_id,
        .graph_id = kernel->graph_id,
        .device = kernel->device,
        .stream = kernel->stream,
        .grid = {kernel->grid[0], kernel->grid[1], kernel->grid[2]},
        .shared_bytes = kernel->static_shared_bytes + kernel->dynamic_shared_bytes,
        .block = {(__u16)kernel->block[0], (__u16)kernel->block[1], (__u16)kernel->block[2]},
        .registers = kernel->registers,
    };
}

static void add(struct gputap_operation operation, struct cupti_channel channel)
{
    operation.queue = channel.id;
    operation.is_copy_queue = channel.type == CUPTI_CHANNEL_COPY;
    if (!operations.head.count)
        operations.head = ARRAY_HEAD(GPUTAP_MSG_OPERATIONS, operation);
    operations.at[operations.head.count++] = operation;
    if (operations.head.count == COUNT_OF(operations.at))
        message_flush(&operations.head);
}

static void add_kernel(const struct cupti_queued_kernel *record)
{
    add((struct gputap_operation){kernel_as_message(&record->kernel,
                                                    name_intern(record->kernel.name)),
                                  .kind = GPUTAP_OPERATION_KERNEL},
        record->channel);
}

static __u8 memory_of(__u8 kind)
{
    switch (kind) {
    case 0:
        return GPUTAP_MEMORY_UNKNOWN;
    case CUPTI_MEMORY_PAGEABLE:
        return GPUTAP_MEMORY_PAGEABLE;
    case CUPTI_MEMORY_PINNED:
        return GPUTAP_MEMORY_PINNED;
    case CUPTI_MEMORY_MANAGED:
    case CUPTI_MEMORY_MANAGED_STATIC:
        return GPUTAP_MEMORY_MANAGED;
    default:
        return GPUTAP_MEMORY_DEVICE;
    }
}

static void add_transfer(const struct cupti_transfer *head, __u32 correlation_id,
                         const struct cupti_transfer_tail *tail)
{
    struct gputap_operation operation = {
        .run = {head->start, head->end, .correlation_id = correlation_id,
                .graph_id = tail->graph_id, .device = head->device, .stream = head->stream},
        .bytes = head->bytes,
        .kind = GPUTAP_OPERATION_MEMSET,
    };

    if (head->kind != CUPTI_KIND_MEMSET) {
        operation.kind = GPUTAP_OPERATION_COPY;
        operation.from = memory_of(head->from);
        operation.to =
            head->kind == CUPTI_KIND_PEER_COPY ? GPUTAP_MEMORY_PEER : memory_of(head->to);
    }
    add(operation, tail->channel);
}

static void add_stream(const struct cupti_stream *record)
{
    if (!streams.head.count)
        streams.head = ARRAY_HEAD(GPUTAP_MSG_STREAMS, struct gputap_stream);
    streams.at[streams.head.count++] =
        (struct gputap_stream){record->stream, record->flag & 0xffff, record->priority};
    if (streams.head.count == COUNT_OF(streams.at))
        message_flush(&streams.head);
}

void operations_add(const void *record)
{
    const struct cupti_copy *copy = record;
    const struct cupti_peer_copy *peer_copy = record;

    switch (*(const __u32 *)record) {
    case CUPTI_KIND_KERNEL:
    case CUPTI_KIND_CONCURRENT_KERNEL:
        add_kernel(record);
        break;
    case CUPTI_KIND_COPY:
    case CUPTI_KIND_MEMSET:
        add_transfer(&copy->head, copy->correlation_id, &copy->tail);
        break;
    case CUPTI_KIND_PEER_COPY:
        add_transfer(&peer_copy->head, peer_copy->correlation_id, &peer_copy->tail);
        break;
    case CUPTI_KIND_STREAM:
        add_stream(record);
        break;
    default:
        break;
    }
}

void operations_flush(void)
{
    message_flush(&streams.head);
    message_flush(&operations.head);
}
