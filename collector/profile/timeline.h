/* Everything that a timeline recording holds. Times are nanoseconds since the recording started. */
#pragma once

#include <gputap/timeline.h>

#include "collector/profile/spans.h"
#include "collector/util/table.h"

struct call {
    struct span span;
    uint32_t thread, correlation_id;
    uint32_t subject; /* a launch's site; for other calls, the function's name */
    uint32_t stack;
    uint32_t stream, event;     /* that it names, or NO_ID */
    uint32_t previous;          /* the call before it on its thread, or NO_ID */
    uint32_t first, operations; /* in `by_call` */
    uint8_t kind;
};

struct operation {
    struct span span;
    int64_t ready;    /* when it had been submitted, and its stream and events let it go */
    int64_t released; /* when the legacy default stream's ordering did so too */
    uint64_t bytes;
    uint32_t stream, queue, variant, correlation_id, graph_id;
    uint32_t call; /* or NO_ID */
    uint8_t kind, from, to;
};

struct range {
    struct span span;
    uint32_t thread, name;
    uint32_t kind; /* enum range_flag: which of its ends were seen */
};

/* The key of a thread, a stream and a GPU. Each process's use of a device stands by itself. */
struct owned {
    uint32_t process, number;
};

struct stream {
    enum gputap_stream_kind kind;
    int32_t priority;
    uint32_t gpu; /* once it has an operation */
};

struct queue_key {
    uint32_t gpu, number, is_for_copies;
};

/* Members that name a thread, stream, queue or GPU hold ids in these tables. */
struct timeline {
    struct table threads, streams, gpus, queues, events;
    VEC(struct call) calls; /* these three are sorted by start, once linked */
    VEC(struct operation) operations;
    VEC(struct range) ranges;
    struct ids by_call; /* operations, grouped by call */
};

void timeline_free(struct timeline *timeline);

static inline const struct owned *owned_at(const struct table *table, uint32_t id)
{
    return table_key(table, id);
}

static inline const struct stream *stream_at(const struct timeline *timeline, uint32_t id)
{
    return table_value(&timeline->streams, id);
}

static inline const struct queue_key *queue_at(const struct timeline *timeline, uint32_t id)
{
    return table_key(&timeline->queues, id);
}

static inline uint32_t gpu_of(const struct timeline *timeline, const struct operation *operation)
{
    return stream_at(timeline, operation->stream)->gpu;
}

static inline struct operation *operation_of(const struct timeline *timeline,
                                             const struct call *call, uint32_t index)
{
    return &timeline->operations.at[timeline->by_call.at[call->first + index]];
}

static inline bool is_launch(const struct call *call)
{
    return call->kind == GPUTAP_CALL_LAUNCH || call->kind == GPUTAP_CALL_GRAPH_LAUNCH;
}

static inline bool is_host_memory(uint8_t memory)
{
    return memory == GPUTAP_MEMORY_PAGEABLE || memory == GPUTAP_MEMORY_PINNED;
}

/* Smaller copies take the same few microseconds from any memory. */
static inline bool is_pageable(const struct operation *operation)
{
    return operation->kind == GPUTAP_OPERATION_COPY && operation->bytes >= 64 << 10 &&
           (operation->from == GPUTAP_MEMORY_PAGEABLE || operation->to == GPUTAP_MEMORY_PAGEABLE);
}
