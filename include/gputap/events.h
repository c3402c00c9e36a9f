/* SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only */
/*
 * What the programs in gputap.bpf.o put into the ring buffer `cupti_events`, and the map `losses`
 * in which they count what they could not. Later releases only append fields and add types.
 */
#ifndef GPUTAP_EVENTS_H
#define GPUTAP_EVENTS_H

#include <linux/types.h>

enum gputap_event_type {
    GPUTAP_EVENT_MESSAGE = 1,     /* from gputap:message; the payload is in <gputap/messages.h> */
    GPUTAP_EVENT_CORRELATION = 2, /* from parcagpu:cuda_correlation */
    GPUTAP_EVENT_KERNEL = 3,      /* from parcagpu:activity_batch or parcagpu:kernel_executed */
    GPUTAP_EVENT_ERROR = 4,       /* from parcagpu:error */
};

/* Starts every event. The kernel fills it in, so the process cannot forge it. */
struct gputap_event {
    __u32 type;
    __u32 size; /* of the payload that follows; the ring buffer's record may be longer */
    __u32 pid;
    __u32 tid;
    __u64 events_lost; /* of this process so far: a rise means that something is missing here */
};

struct gputap_correlation_event {
    struct gputap_event head;
    __u64 time_ns; /* CLOCK_MONOTONIC */
    __u32 correlation_id;
    __s32 cbid; /* negated for the driver API */
    char name[256];
};

struct gputap_kernel_event {
    struct gputap_event head;
    __u64 start_ns; /* CLOCK_REALTIME */
    __u64 end_ns;
    __u64 graph_node_id;
    __u32 correlation_id;
    __u32 device;
    __u32 stream;
    __u32 graph_id; /* 0 for an eager launch */
    char name[256];
};

struct gputap_error_event {
    struct gputap_event head;
    __s32 code;
    __u32 reserved;
    char message[256];
    char component[64];
};

/* Value of the hash map `losses`, whose key is a __u32 PID. */
struct gputap_losses {
    __u64 events;     /* dropped because the ring buffer was full, or this process's share of it */
    __u64 kernels;    /* kernel records in those events */
    __u64 unreadable; /* probe arguments that could not be read or were too long */
    __u64 period;     /* the rest is how the programs share the ring buffer fairly */
    __u64 period_bytes;
};

#endif
