/* What a CUPTI session tells its owner of. */
#pragma once

#include <gputap/timeline.h>

#include "agent/base/threads.h"

/* A driver call other than a launch, of a kind that a timeline shows. */
struct host_call {
    enum gputap_call_kind kind;
    bool has_returned, has_failed;
    const char *function;
    uint32_t correlation_id;
    void *context;
    bool has_stream; /* NULL is a stream too */
    void *stream, *event;
};

/* Activity records of any kind, which are valid until the listener returns. */
struct record_batch {
    size_t count;
    const struct cupti_kernel *records[1000];
};

struct cupti_listener {
    void *context;

    struct launch_listener launches;

    /* On the program's threads. */
    void (*on_call)(void *context, struct thread *thread, const struct host_call *call);
    void (*on_resource)(void *context, uint32_t id, const struct cupti_resource *resource);

    /* On CUPTI's own thread or on the worker, one batch at a time. */
    void (*on_records)(void *context, const struct record_batch *batch);

    /* On the worker. */
    bool (*awaits_records)(void *context);
};

static inline bool is_kernel_record(const struct cupti_kernel *record)
{
    return record->kind == CUPTI_KIND_CONCURRENT_KERNEL || record->kind == CUPTI_KIND_KERNEL;
}
