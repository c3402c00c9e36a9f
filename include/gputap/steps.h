/* SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only */
/*
 * The messages about a program's loop: how long its steps take, where each launch of a step or of
 * a captured graph comes from, and what the host does while the GPU is idle. docs/steps.md explains
 * them. The rules of <gputap/messages.h> hold. Times are CLOCK_MONOTONIC.
 */
#ifndef GPUTAP_STEPS_H
#define GPUTAP_STEPS_H

#include <gputap/messages.h>

enum gputap_anchor_kind {
    GPUTAP_ANCHOR_KERNEL = 1,    /* an eager launch of the kernel `name` */
    GPUTAP_ANCHOR_GRAPH = 2,     /* a launch of the graph `graph_id` */
    GPUTAP_ANCHOR_ANY_GRAPH = 3, /* a launch of any graph */
    GPUTAP_ANCHOR_RANGE = 4, /* the start of the NVTX range `name`, which a collector asked for */
};

/* Something that a thread does once in each step. A step runs from one time to the next. */
struct gputap_anchor {
    __u64 name;
    __u32 graph_id;
    __u32 kind; /* enum gputap_anchor_kind */
};

/* The fixed part of GPUTAP_MSG_STEPS. The agent may go on to find a better anchor. */
struct gputap_steps {
    struct gputap_message head;
    struct gputap_anchor anchor;
};

/* Element of its tail. */
struct gputap_step {
    __u64 start_ns, duration_ns;
};

/*
 * The fixed part of GPUTAP_MSG_CENSUS. A census lists launches in order, each with its stack: all
 * those of one step, or all those that were captured into one graph. A long one comes in parts.
 */
struct gputap_census {
    struct gputap_message head;
    struct gputap_anchor anchor; /* of the step; or the graph */
    __u32 is_capture;
    __u32 first, total; /* launches: in the earlier parts, and in all */
    __u32 reserved;
};

enum gputap_census_flag {
    GPUTAP_HAS_SEQUENCE = 1 << 0,
    GPUTAP_IS_BACKWARD = 1 << 1,
    GPUTAP_IS_LEAD_IN = 1 << 2,  /* of the step before, for backward launches to be traced to */
    GPUTAP_IS_COMPILED = 1 << 3, /* by torch.compile, so its stack lacks the inner modules */
};

/* Element of its tail. */
struct gputap_census_launch {
    struct gputap_site site; /* a captured launch has only a name */
    __u64 place;             /* of a GPUTAP_MSG_STACK that came before; see <gputap/timeline.h> */
    __u64 sequence;    /* PyTorch's number for the autograd node that it makes, or runs backward */
    __u32 flags;       /* enum gputap_census_flag */
    __u32 duration_ns; /* of like launches in a visit, or 0 */
    __u64 modules;     /* a compiled launch's, from its parameters: the place of a stack, or 0 */
};

enum gputap_host_flag {
    GPUTAP_GPU_IS_IDLE = 1 << 0,       /* none of the process's streams has work */
    GPUTAP_THREAD_WAITS = 1 << 1,      /* for the GPU, in a driver call */
    GPUTAP_THREAD_IS_RUNNING = 1 << 2, /* it is not blocked in the kernel */
    GPUTAP_THREAD_LAUNCHES = 1 << 3,   /* it was running, and launched within 200 µs */
};

/*
 * GPUTAP_MSG_HOST_SAMPLE: a look at the GPU and a launching thread, at a random moment. Tail: the
 * thread's stack, if the GPU is idle or the thread waits for it.
 */
struct gputap_host_sample {
    struct gputap_message head;
    __u64 time_ns;
    __u64 weight_ns; /* the time that it stands for */
    __u32 tid;
    __u32 flags; /* enum gputap_host_flag */
};

#endif
