/* SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only */
/*
 * What the agent passes to the USDT probe gputap:message(const void *message, u32 size).
 *
 * A message is a fixed part, which starts with struct gputap_message, and then a tail. Later
 * releases only append fields and add types. So a reader finds the tail through `tail`, steps
 * through arrays by `stride`, takes missing fields as zero and skips types it does not know.
 * Byte order is native. The profiled process writes all of this: trust none of it.
 */
#ifndef GPUTAP_MESSAGES_H
#define GPUTAP_MESSAGES_H

#include <linux/types.h>

#define GPUTAP_MESSAGE_MAX 32000 /* bytes, tail included */
#define GPUTAP_NAME_MAX 16384    /* longer kernel names are cut and end in a hash of the whole */

enum gputap_message_type {
    GPUTAP_MSG_STATUS = 1,
    GPUTAP_MSG_NAME = 2,
    GPUTAP_MSG_COUNTS = 3,
    GPUTAP_MSG_LAUNCH = 4,
    GPUTAP_MSG_KERNELS = 5,
    GPUTAP_MSG_DEVICE = 6,
    GPUTAP_MSG_CALLS = 7, /* this and the next four are in <gputap/timeline.h> */
    GPUTAP_MSG_OPERATIONS = 8,
    GPUTAP_MSG_STREAMS = 9,
    GPUTAP_MSG_RANGES = 10,
    GPUTAP_MSG_STACK = 11,
    GPUTAP_MSG_PC_SAMPLES = 12, /* in <gputap/pc_samples.h> */
    GPUTAP_MSG_TALLIES = 13,
    GPUTAP_MSG_PARTITION = 14,
    GPUTAP_MSG_STEPS = 15, /* this and the next two are in <gputap/steps.h> */
    GPUTAP_MSG_CENSUS = 16,
    GPUTAP_MSG_HOST_SAMPLE = 17,
    GPUTAP_MSG_MEMORY = 18, /* in <gputap/memory.h> */
    GPUTAP_MSG_PAUSE = 19,  /* this and the next are in <gputap/pauses.h> */
    GPUTAP_MSG_THREAD = 20,
};

struct gputap_message {
    __u16 type;
    __u16 tail;     /* offset of the tail, which is the size of the fixed part */
    __u16 stride;   /* size of one element, where the tail is an array */
    __u16 count;    /* number of elements, likewise */
    __u64 instance; /* random; tells two lives of one PID apart */
};

enum gputap_state {
    GPUTAP_DORMANT = 0, /* in a status: CUPTI is being started */
    GPUTAP_COLLECTING = 1,
    GPUTAP_RESTING = 2,
    GPUTAP_OFF = 3,
};

enum gputap_status_flag {
    GPUTAP_SIMULATED = 1 << 0,  /* the CUPTI in use is the simulator */
    GPUTAP_CONTINUOUS = 1 << 1, /* every kernel is traced, not only the picked ones */
    GPUTAP_ALL = 1 << 2,        /* rate limits and budget are lifted */
    GPUTAP_EXITING = 1 << 3,    /* the last status of this instance */
    GPUTAP_WAITING = 1 << 4,    /* for the program to stop making graphs, before it subscribes */
    GPUTAP_DELAYED = 1 << 5,    /* the time that GPUTAP_START gives has not passed */
    GPUTAP_LEAKING = 1 << 6,    /* CUPTI probably is; see docs/safety.md */
    GPUTAP_BLOCKED = 1 << 7,    /* a timeline waits for a copy call or a stream capture to end */
    GPUTAP_COARSE = 1 << 8,     /* no visit can be made, so times come from CUDA events alone */
    GPUTAP_RESIDENT = 1 << 9,   /* CUPTI is in the process until it ends */
    GPUTAP_STAYING = 1 << 10,   /* a visit is over, but CUPTI cannot safely leave yet */
    GPUTAP_BETWEEN_VISITS = 1 << 11,   /* CUPTI is away, and comes if a request needs it */
    GPUTAP_UNKNOWN_PYTHON = 1 << 12,   /* the program has a CPython whose frames cannot be read */
    GPUTAP_UNKNOWN_PYTORCH = 1 << 13,  /* or a PyTorch whose backward nodes cannot be read */
    GPUTAP_SEVERAL_CONTEXTS = 1 << 14, /* it has launched in two contexts of one GPU */
};

/*
 * Totals since the agent was loaded. The books balance:
 * ADMITTED = DELIVERED + EXPIRED + ABANDONED + UNTIMED + launches still in flight.
 */
enum gputap_counter {
    GPUTAP_EAGER_LAUNCHES = 0,
    GPUTAP_GRAPH_LAUNCHES = 1,
    GPUTAP_ADMITTED = 2,        /* launches that were picked and got a token */
    GPUTAP_DELIVERED = 3,       /* admitted launches with at least one kernel sent */
    GPUTAP_EXPIRED = 4,         /* admitted launches whose kernels never came */
    GPUTAP_ABANDONED = 5,       /* admitted launches in flight at exit or when collection ended */
    GPUTAP_UNTIMED = 6,         /* admitted launches whose kernels had no usable times */
    GPUTAP_KERNELS_SENT = 7,    /* kernel records */
    GPUTAP_KERNELS_UNTIMED = 8, /* records without usable times, of launches that were delivered */
    GPUTAP_CUPTI_DROPPED = 9,   /* records that CUPTI says it dropped */
    GPUTAP_MAP_FULL = 10,       /* picks refused for want of room in the correlation map */
    GPUTAP_THREADS_FULL = 11,   /* launches on threads beyond the limit: not counted or timed */
    GPUTAP_NAMES_FULL = 12,     /* names that did not fit the name table */
    GPUTAP_OVERHEAD_NS = 13,    /* time that counting and picking took from the program */
    GPUTAP_EAGER_PICKS = 14,
    GPUTAP_EAGER_PICK_NS = 15, /* time that those picks spent in the agent, stacks included */
    GPUTAP_VISITS = 16,        /* times that CUPTI came into the process and left again */
    GPUTAP_COUNTERS
};

/*
 * Sent when a collector attaches, about ten times a second, and at exit. It closes a tick: the
 * COUNTS messages since the last status belong to it. Tail: `count` __u64 counters.
 */
struct gputap_status {
    struct gputap_message head;
    __u64 time_ns; /* CLOCK_MONOTONIC */
    __u32 state;   /* enum gputap_state */
    __u32 flags;   /* enum gputap_status_flag */
    __u32 cupti_version;
    __u32 reserved;
    char reason[400]; /* why the state is GPUTAP_OFF */
    __u64 mailbox;    /* the address of the agent's struct gputap_mailbox, or 0 if it has none */
    __u64 note;       /* a name: why it is GPUTAP_COARSE, GPUTAP_RESIDENT or GPUTAP_STAYING; or 0 */
    __u64 leaked_bytes;     /* of GPU memory, by the driver in all visits so far; an estimate */
    __u64 leak_limit_bytes; /* what the agent's own visits may have leaked by the end of this day */
    __u64 ledger;           /* the address of memory that only gputap's own collector reads, or 0 */
    __u64 names; /* how many it has defined; a collector that knows fewer has missed some */
};

/*
 * Where a collector may put the parameters of its request, through /proc/PID/mem, after checking
 * `instance` through the same descriptor. docs/probes.md lists the parameters. The agent reads them
 * about ten times a second, and clears them when the last collector leaves.
 */
struct gputap_mailbox {
    __u64 instance;
    char parameters[248]; /* NAME=VALUE pairs with a space between, then a newline and a NUL */
};

/* Defines a kernel name. Repeated for each new collector and every few seconds. Tail: the text. */
struct gputap_name {
    struct gputap_message head;
    __u64 id; /* never 0, which stands for "no name" */
};

/*
 * A site is a set of launches that should take about the same time: one graph, or one kernel
 * with one shape after the same two kernels.
 */
struct gputap_site {
    __u64 id;
    __u64 name; /* eager sites only */
    __u32
        shape; /* equal for eager launches with like grids and blocks, and for like graphs; or 0 */
    __u32 graph_id; /* 0 for eager sites */
};

/* The graph_id of the site that takes graphs past the limit. */
#define GPUTAP_OTHER_GRAPHS 0xffffffffU

/* Element of the tail of GPUTAP_MSG_COUNTS, whose fixed part is the head alone. */
struct gputap_count {
    struct gputap_site site;
    __u64 launches; /* seen in this tick; a site may appear once for each thread */
};

/*
 * Element of the tail of GPUTAP_MSG_TALLIES, whose fixed part is the head alone: launches that a
 * visit has traced since the site's last tally, whether they were picked or not. They are in the
 * counts too.
 */
struct gputap_tally {
    struct gputap_site site;
    __u64 launches;
    __u64 gpu_ns; /* of all their kernels */
};

/* An admitted launch; it may come after its kernels. Tail: its stack, as frames. */
struct gputap_launch {
    struct gputap_message head;
    struct gputap_site site;
    __u64 time_ns; /* CLOCK_MONOTONIC */
    double weight; /* 1 / the probability that this launch would be picked */
    __u32 correlation_id;
    __s32 cbid; /* CUPTI's callback id; negated for the driver API */
    __u32 tid;  /* of the launching thread, in the process's own PID namespace */
    __u32 reserved;
};

enum gputap_frame_kind {
    GPUTAP_FRAME_NATIVE = 1,    /* __u64 return address */
    GPUTAP_FRAME_PYTHON = 2,    /* __u32 line, function, NUL, file */
    GPUTAP_FRAME_RANGE = 3,     /* the name of an NVTX range, or of PyTorch's record_function */
    GPUTAP_FRAME_TRUNCATED = 4, /* nothing: the outer frames did not fit */
    GPUTAP_FRAME_MODULE = 5,    /* a PyTorch module that is being called: dotted path, NUL, class */
    GPUTAP_FRAME_BACKWARD = 6,  /* nothing: the frames inside it run PyTorch's backward pass */
    GPUTAP_FRAME_COLLECTIVE = 7, /* __u64 bytes, __u32 members or 0, kind, NUL, communicator */
};

/* Precedes each frame's bytes. Frames are unaligned and run from the innermost outwards. */
struct gputap_frame {
    __u16 kind;
    __u16 size; /* of the bytes that follow */
};

/* Where the times of kernels come from. docs/accuracy.md explains each. */
enum gputap_timing {
    GPUTAP_TRACED = 0, /* CUPTI's records of this very launch */
    /*
     * The others come from two CUDA events round the launch. A kernel's duration is then an
     * estimate, and its start is only near the launch's time.
     */
    GPUTAP_CALIBRATED = 1,  /* corrected, or split among a graph's kernels, as a visit has taught */
    GPUTAP_EVENTS_ONLY = 2, /* no visit has seen the site; a graph is then one GPUTAP_WHOLE_GRAPH,
                               or is split like another of its shape */
};

#define GPUTAP_WHOLE_GRAPH "[whole graph]"

/* The fixed part of GPUTAP_MSG_KERNELS. Earlier releases sent the head alone. */
struct gputap_kernels {
    struct gputap_message head;
    __u32 timing; /* enum gputap_timing */

    /*
     * A standard deviation, in millionths of each duration, of the error that the site's other
     * samples share, and that more samples therefore do not reduce.
     */
    __u32 shared_error;
};

/* Element of the tail of GPUTAP_MSG_KERNELS. */
struct gputap_kernel {
    __u64 start_ns; /* CLOCK_REALTIME */
    __u64 end_ns;
    __u64 name;
    __u32 correlation_id;
    __u32 graph_id;
    __u32 device;
    __u32 stream;
    __u32 grid[3];
    __u32 shared_bytes; /* static and dynamic */
    __u16 block[3];
    __u16 registers; /* per thread */
};

/* What one multiprocessor can hold at once. */
struct gputap_limits {
    __u32 threads, blocks, registers, shared_bytes;
    __u32 shared_bytes_reserved; /* by the driver, for each block */
};

/*
 * Element of the tail of GPUTAP_MSG_DEVICE, whose fixed part is the head alone. It follows each
 * status once the process has launched anything, and lists the GPUs that the process can see.
 */
struct gputap_device {
    __u32 device; /* as in struct gputap_kernel: its number under CUDA_VISIBLE_DEVICES */
    __u32 multiprocessors, clock_khz;
    __u32 connections; /* CUDA_DEVICE_MAX_CONNECTIONS, or 0 if that is not set */
    struct gputap_limits limits;
    __u8 uuid[16];
    char name[64];
};

/* Comes with each admitted launch in a stream of a green context. It has no tail. */
struct gputap_partition {
    struct gputap_message head;
    __u32 stream;
    __u32 multiprocessors; /* that the stream's kernels may use */
    __u32 traced_stream;   /* the same stream as a timeline numbers it */
    __u32 reserved;
};

#endif
