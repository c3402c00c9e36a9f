/* How well one process kept one GPU busy, and what stood in the way. */
#pragma once

#include "collector/profile/breakdown.h"

enum {
    OVERLAP_LEVELS = 33, /* the last stands for that many operations at once, or more */
    LONGEST_GAPS = 5,
};

/* Why the GPU had nothing to run. */
enum gap_cause {
    GAP_QUEUED, /* the next operation had been submitted: latency between two, or a dependency */
    GAP_SYNCHRONIZING,
    GAP_LAUNCHING,
    GAP_COPYING,
    GAP_ALLOCATING,
    GAP_HOST, /* the program's own code */
    GAP_TRACING,
    GAP_PEERS, /* a collective that runs on the host, as Gloo's do */
    GAP_CAUSES
};

struct gap {
    struct span span;
    enum gap_cause cause; /* of most of it */
    uint32_t stack;       /* of the call that ended it, or of the wait that began it */
};

/* Why an operation that was ready did not start. */
enum wait_cause {
    WAIT_DEFAULT_STREAM,
    WAIT_QUEUE,
    WAIT_SATURATED,
    WAIT_PRIORITY,
    WAIT_CAUSES
};

struct culprit {
    uint32_t stack, variant; /* the variant is NO_ID unless a kernel is at fault */
};

/* Time that one cause took, and who was behind it. */
struct blame {
    double ns;      /* on the clock: what happened at once counts once */
    double each_ns; /* summed over the `count` occasions */
    double work_ns; /* the operations' own durations, where that matters */
    uint64_t count;
    struct table culprits; /* struct culprit to a double */
};

struct stream_use {
    uint32_t stream;
    uint64_t operations, kernels;
    double busy_ns, kernel_ns;
    struct ids queues; /* the compute queues that it used */
};

struct concurrency {
    uint32_t process, device;
    struct span extent; /* from the first operation's start to the last one's end */
    double busy_ns, kernel_ns, copy_ns, hidden_copy_ns, nccl_ns, exposed_nccl_ns;
    double level_ns[OVERLAP_LEVELS];
    uint64_t operations, delay_p50_ns,
        delay_p99_ns; /* from a launch call's start to its kernel's */
    VEC(struct stream_use) streams;
    uint32_t queues, kernel_streams; /* the first is 0 if a trace does not give them */

    struct blame gaps[GAP_CAUSES], waits[WAIT_CAUSES];
    struct blame input_gaps, other_host_gaps; /* GAP_HOST, by whether a copy of input ended it */
    VEC(struct gap) longest;
    struct spans peer_gaps; /* those of GAP_PEERS */
    struct spans work;      /* when anything but NCCL's kernels ran; empty if none of those did */

    /* The least time that the kernels could take, if each held only its blocks, or its warps. */
    double block_bound_ns, warp_bound_ns;
    double busiest_stream_ns, streams_ns; /* the second is the sum over all streams */

    struct blame pageable, pinned; /* copies between host and device; `ns` had no kernel running */
    double pageable_bytes, pinned_direction_ns; /* the longer of the two directions */
};

struct concurrencies {
    VEC_FIELDS(struct concurrency);
};

/* `within` has the time to look at for each process, or is NULL for all of it. */
void concurrency_compute(struct concurrencies *gpus, const struct profile *profile,
                         const struct span *within);
void concurrency_free(struct concurrencies *gpus);

/* The one that is blamed for the most time, or a stack of 0. */
struct culprit blame_culprit(const struct blame *blame);

/* An id, and then words that follow "the host was". */
extern const struct cause_name {
    const char *id, *text;
} gap_names[GAP_CAUSES];

/* For the parts of the analysis: one GPU's operations, in the order of their starts. */
struct gpu_analysis {
    const struct profile *profile;
    const struct timeline *timeline;
    struct concurrency *gpu;
    const uint32_t *ids;
    size_t count;
    const struct stream_use *uses; /* by stream */
    const bool *launches;          /* by thread: whether it ever does */
};

static inline const struct operation *analysis_at(const struct gpu_analysis *analysis, size_t index)
{
    return &analysis->timeline->operations.at[analysis->ids[index]];
}

static inline uint32_t stack_behind(const struct timeline *timeline,
                                    const struct operation *operation)
{
    return operation->call == NO_ID ? 0 : timeline->calls.at[operation->call].stack;
}

/* The first is for a new occasion, and the second for more time of an earlier one. */
void blame_add(struct blame *blame, struct culprit culprit, double ns);
void blame_extend(struct blame *blame, struct culprit culprit, double ns);

void gaps_explain(const struct gpu_analysis *analysis);
void waits_explain(const struct gpu_analysis *analysis);
