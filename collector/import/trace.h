/*
 * A trace of torch.profiler's in memory. Its events come in any order, so all are kept until the
 * file ends, each in a few words. Names are ids in `texts`, of which 0 is empty.
 */
#pragma once

#include <gputap/timeline.h>

#include "collector/import/collective.h"
#include "collector/recording/format.h"

#define STEP_RANGE "ProfilerStep"
#define ENGINE_PREFIX "autograd::engine::evaluate_function"

enum {
    MOST_TRACE_THREADS = 1 << 16
};

/* Of events that start together and last equally long, the earlier kind is the outer one. */
enum host_kind {
    HOST_STEP,
    HOST_RANGE,
    HOST_PYTHON,   /* a function, a module's call or a built-in */
    HOST_BACKWARD, /* an operator that runs a node of the backward pass */
    HOST_OPERATOR,
    HOST_FLOW_START, /* a moment in a forward operator */
    HOST_FLOW_END,   /* and the one in its backward operator */
    HOST_CALL,       /* of the runtime or the driver */
};

struct host_event {
    int64_t start, end;
    uint32_t name;
    uint32_t link;   /* a call's correlation id, a flow's id, or a sequence number plus 1; or 0 */
    uint32_t detail; /* in `details` */
    uint32_t thread : 24, kind : 8;
};

struct gpu_event {
    int64_t start, end;
    uint64_t bytes;
    uint32_t variant, correlation_id, graph_id, detail;
    uint32_t queue; /* as OPERATION_QUEUE has it */
    uint8_t kind, from, to;
};

/* What only a few events have. Detail 0 is empty. */
struct event_detail {
    struct collective_call collective;
    uint64_t call_stack; /* a text of Python frames, which old traces give with each operator */
};

struct trace_thread {
    uint32_t pid, tid;
};

/* A GPU's stream. */
struct stream_key {
    uint32_t device, stream;
};

struct trace {
    struct object facts; /* the file's own members */
    struct table texts, details;
    struct table threads;       /* struct trace_thread */
    struct table variants;      /* struct variant_fields */
    struct table streams;       /* struct stream_key to its priority, an int32_t */
    struct table devices;       /* a device's number to struct device_fields */
    struct table process_names; /* a PID to a text */
    VEC(struct host_event) host;
    VEC(struct gpu_event) gpu;
    uint64_t untimed;    /* events that were left out, since their times cannot be right */
    bool marks_ranges;   /* old traces list them among the operators */
    bool has_queues;     /* some kernel says its hardware queue */
    bool is_whole;       /* its JSON has come to its end */
    int64_t unix_ns, ns; /* its start and length, once it is settled */
};

void trace_init(struct trace *trace);
void trace_free(struct trace *trace);

/* Ignores an event that gputap has no use for. */
void trace_add_event(struct trace *trace, const struct object *event);

/* After the last event: sorts events by their starts, and counts their times from the first. */
void trace_settle(struct trace *trace);

/* The process of the first call, or else of the first host event. */
uint32_t trace_pid(const struct trace *trace);

static inline const char *trace_text(const struct trace *trace, uint32_t id)
{
    return table_key(&trace->texts, id);
}

static inline const struct event_detail *trace_detail(const struct trace *trace, uint32_t id)
{
    return table_key(&trace->details, id);
}

static inline const struct trace_thread *trace_thread(const struct trace *trace, uint32_t id)
{
    return table_key(&trace->threads, id);
}

static inline const struct variant_fields *trace_variant(const struct trace *trace, uint32_t id)
{
    return table_key(&trace->variants, id);
}
