/* Joins launches and their kernels, which come in either order, and writes them as samples. */
#pragma once

#include "collector/recorder/dictionary.h"

/* What is known of a launch. Times are since the recording started. */
struct joined_launch {
    uint32_t correlation_id, tid, site, stack;
    uint64_t time_ns;
    double weight;
    bool is_graph;
};

struct joined_kernel {
    uint64_t start_ns, duration_ns;
    uint32_t variant;
    enum gputap_timing timing;
    uint32_t shared_error; /* as in struct gputap_kernels */
};

enum {
    JOIN_BUCKETS = 1 << 16
};

struct join {
    struct dictionary *dictionary;
    LIST_HEAD(pending_bucket, pending) * buckets;
    size_t bytes;
    struct pending *latest; /* to have had a kernel, or NULL: a graph's come together */
};

void join_init(struct join *join, struct dictionary *dictionary);
void join_free(struct join *join); /* after join_close for every process */

void join_launch(struct join *join, struct process *process, const struct joined_launch *launch,
                 uint64_t now);
void join_kernel(struct join *join, struct process *process, uint32_t correlation_id,
                 struct joined_kernel kernel, uint64_t now);

/* Writes the graph launches that have all their kernels, and gives up on what is too old. */
void join_sweep(struct join *join, struct process *process, uint64_t now);

/* Whether the launch with this id, or a kernel of it, has come and is not yet written. */
bool join_holds(const struct join *join, const struct process *process, uint32_t correlation_id);

/*
 * Whether some launch has had no kernel yet or is still getting them, or a kernel lacks its launch.
 */
bool join_is_waiting(const struct process *process, uint64_t now);

void join_close(struct join *join, struct process *process);
