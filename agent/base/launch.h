/* A launch call that one of the program's threads is making, as the front or CUPTI reports it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "agent/base/memory_call.h"
#include "common/cupti_abi.h"

struct thread;

enum launch_kind {
    EAGER,
    GRAPH,
    LAUNCH_KINDS
};

/* What a launch function's parameters look like. */
enum parameter_layout {
    LAYOUT_OPAQUE,
    LAYOUT_KERNEL,
    LAYOUT_KERNEL_EX,
    LAYOUT_GRAPH
};

struct launch {
    enum launch_kind kind;
    int32_t cbid;       /* CUPTI's id of the outermost call; negated for the driver API */
    const void *handle; /* of the function or the graph; NULL for a legacy launch call */
    void *stream;       /* unknown for a legacy launch call */
    bool is_from_front; /* CUPTI is not in the process, and so cannot trace it */

    /* Eager launches only. Either pointer may be NULL, and `symbol` may point anywhere. */
    bool is_dependent; /* it may begin before the kernel ahead of it in its stream has ended */
    const struct cupti_geometry *geometry;
    const char *symbol;

    /* From CUPTI only. */
    uint32_t correlation_id, context_id;

    /* Once the launch has ended. */
    uint32_t graph_id; /* unlike a graph's handle, it is never reused */
    const char *api;   /* the name of the outermost call */
};

/* On the program's threads. A launch that begins always ends, before the thread's next one. */
struct launch_listener {
    void *context;
    void (*begin)(void *context, struct thread *thread, const struct launch *launch);
    void (*end)(void *context, struct thread *thread, const struct launch *launch, bool has_run);

    /*
     * From the front only: a kernel was captured; a graph was instantiated, or used as an update.
     */
    void (*on_capture)(void *context, struct thread *thread, const struct launch *launch);
    void (*on_instantiate)(void *context, const void *graph, const void *executable);

    /* Likewise: the thread's shortcut has just counted a launch of a site that is watched. */
    void (*on_watched)(void *context, struct thread *thread);

    /* Likewise. `thread` may be NULL. */
    void (*on_memory)(void *context, struct thread *thread, const struct memory_call *call);
};
