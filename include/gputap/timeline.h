/* SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only */
/*
 * The messages that the agent adds while a tracer is attached to the probe gputap:timeline.
 * The rules of <gputap/messages.h> hold. Times are CLOCK_REALTIME, on the host and on the GPU.
 */
#ifndef GPUTAP_TIMELINE_H
#define GPUTAP_TIMELINE_H

#include <gputap/messages.h>

enum gputap_call_kind {
    GPUTAP_CALL_LAUNCH = 1,
    GPUTAP_CALL_GRAPH_LAUNCH = 2,
    GPUTAP_CALL_COPY = 3,
    GPUTAP_CALL_MEMSET = 4,
    GPUTAP_CALL_SYNCHRONIZE = 5, /* the host waits for the device, a stream or an event */
    GPUTAP_CALL_RECORD_EVENT = 6,
    GPUTAP_CALL_WAIT_EVENT = 7,      /* a stream is told to wait */
    GPUTAP_CALL_ALLOCATE = 8,        /* or free */
    GPUTAP_CALL_TRACING = 9,         /* no call: time that the agent took from the thread */
    GPUTAP_CALL_PROFILER_START = 10, /* cudaProfilerStart */
    GPUTAP_CALL_PROFILER_STOP = 11,
};

/* Element of GPUTAP_MSG_CALLS: a driver call that succeeded. Each thread's come in order. */
struct gputap_call {
    __u64 start_ns, end_ns;
    struct gputap_site
        site;    /* of a launch; other calls have only a name, which is the function's */
    __u64 place; /* equal for calls that seem to come from one place in the program */
    __u64 event; /* the handle of the event that it names, or 0 */
    __u32 correlation_id;
    __u32 stream; /* that it synchronizes, records on or makes wait; or 0 */
    __u32 tid;
    __u32 kind;
};

/* GPUTAP_MSG_STACK comes before the first call from a place, if at all. Tail: frames. */
struct gputap_stack {
    struct gputap_message head;
    __u64 place;
};

enum gputap_operation_kind {
    GPUTAP_OPERATION_KERNEL = 1,
    GPUTAP_OPERATION_COPY = 2,
    GPUTAP_OPERATION_MEMSET = 3,
};

enum gputap_memory {
    GPUTAP_MEMORY_UNKNOWN = 0,
    GPUTAP_MEMORY_PAGEABLE = 1,
    GPUTAP_MEMORY_PINNED = 2,
    GPUTAP_MEMORY_DEVICE = 3,
    GPUTAP_MEMORY_MANAGED = 4,
    GPUTAP_MEMORY_PEER = 5, /* another device's */
};

/* Element of GPUTAP_MSG_OPERATIONS: what the GPU did. It may come before its call. */
struct gputap_operation {
    struct gputap_kernel run; /* without name and geometry, unless it is a kernel */
    __u64 bytes;
    __u32 queue;        /* the hardware queue: CUPTI's channel */
    __u8 kind;          /* enum gputap_operation_kind */
    __u8 is_copy_queue; /* the queue feeds a copy engine */
    __u8 from, to;      /* enum gputap_memory, for a copy */
};

enum gputap_stream_kind {
    GPUTAP_STREAM_UNKNOWN = 0,
    GPUTAP_STREAM_BLOCKING = 1, /* it and the legacy default stream wait for each other */
    GPUTAP_STREAM_NON_BLOCKING = 2,
    GPUTAP_STREAM_LEGACY = 3,
};

/* Element of GPUTAP_MSG_STREAMS. */
struct gputap_stream {
    __u32 stream;
    __u32 kind;
    __s32 priority; /* the lower goes first */
};

/* Element of GPUTAP_MSG_RANGES: an NVTX range, when it begins and again when it ends. */
struct gputap_range {
    __u64 start_ns; /* 0 if it began before the timeline did */
    __u64 end_ns;   /* 0 until it ends */
    __u32 tid;
    __u32 reserved;
    char name[128];
};

#endif
