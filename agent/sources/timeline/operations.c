#include "agent/sources/timeline/operations.h"

#include "agent/output/kernel.h"
#include "agent/output/probes.h"
#include "common/base.h"

static void add(struct operations *operations, struct gputap_operation operation,
                struct cupti_channel channel)
{
    operation.queue = channel.id;
    operation.is_copy_queue = channel.type == CUPTI_CHANNEL_COPY;
    if (!operations->work.head.count)
        operations->work.head = ARRAY_HEAD(GPUTAP_MSG_OPERATIONS, operation);
    operations->work.at[operations->work.head.count++] = operation;
    if (operations->work.head.count == COUNT_OF(operations->work.at))
        message_flush(&operations->work.head);
}

static void add_kernel(struct operations *operations, const struct cupti_queued_kernel *record)
{
    add(operations,
        (struct gputap_operation){
            kernel_as_message(&record->kernel, name_of_record(record->kernel.name)),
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

static void add_transfer(struct operations *operations, const struct cupti_transfer *head,
                         __u32 correlation_id, const struct cupti_transfer_tail *tail)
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
    add(operations, operation, tail->channel);
}

static void add_stream(struct operations *operations, const struct cupti_stream *record)
{
    if (!operations->streams.head.count)
        operations->streams.head = ARRAY_HEAD(GPUTAP_MSG_STREAMS, struct gputap_stream);
    operations->streams.at[operations->streams.head.count++] =
        (struct gputap_stream){record->stream, record->flag & 0xffff, record->priority};
    if (operations->streams.head.count == COUNT_OF(operations->streams.at))
        message_flush(&operations->streams.head);
}

static void add_record(struct operations *operations, const void *record)
{
    const struct cupti_copy *copy = record;
    const struct cupti_peer_copy *peer_copy = record;

    switch (*(const __u32 *)record) {
    case CUPTI_KIND_KERNEL:
    case CUPTI_KIND_CONCURRENT_KERNEL:
        add_kernel(operations, record);
        break;
    case CUPTI_KIND_COPY:
    case CUPTI_KIND_MEMSET:
        add_transfer(operations, &copy->head, copy->correlation_id, &copy->tail);
        break;
    case CUPTI_KIND_PEER_COPY:
        add_transfer(operations, &peer_copy->head, peer_copy->correlation_id, &peer_copy->tail);
        break;
    case CUPTI_KIND_STREAM:
        add_stream(operations, record);
        break;
    default:
        break;
    }
}

void operations_send(struct operations *operations, const struct record_batch *batch)
{
    for (size_t i = 0; i < batch->count; i++)
        add_record(operations, batch->records[i]);
    message_flush(&operations->streams.head);
    message_flush(&operations->work.head);
}
