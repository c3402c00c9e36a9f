/* What a profile keeps of one process's memory on one GPU. Its size does not grow with time. */
#pragma once

#include <gputap/memory.h>

#include "collector/util/vec.h"

/* The allocations with one stack. */
struct holding {
    uint32_t stack, flags; /* enum gputap_holder_flag */
    uint32_t blocks;       /* or 0 if that is not known */
    double bytes;
};

/* In the order of struct gputap_memory_level. */
struct memory_level {
    double driver_bytes, reserved_bytes, allocated_bytes;
};

struct memory_snapshot {
    int64_t time_ns;
    struct memory_level level;
    VEC(struct holding) holdings;
};

/* The highest values since the point before. */
struct memory_point {
    int64_t time_ns;
    double bytes, used_bytes;
};

struct process_memory {
    uint32_t device;
    struct memory_level now;
    double gpu_total_bytes; /* 0 if neither it nor the next is known */
    double others_bytes;    /* that the GPU has in use beside `now` */

    VEC(struct memory_point) points; /* some hundreds at most */
    uint64_t records, records_per_point;

    /* Each is of the fullest moment between two records. */
    struct memory_snapshot peak, latest;
    struct memory_snapshot early; /* from between a quarter and a half of the time so far */
    struct memory_snapshot next_early;

    uint64_t retries, failures;
    struct {
        double bytes, others_bytes;
        uint32_t stack;
        struct memory_snapshot snapshot;
    } failure; /* the last */
};

struct process_memories {
    VEC_FIELDS(struct process_memory);
};

static inline double level_bytes(struct memory_level level)
{
    return level.driver_bytes + level.reserved_bytes;
}

/* Without what PyTorch's cache has spare. */
static inline double level_used_bytes(struct memory_level level)
{
    return level.driver_bytes + level.allocated_bytes;
}

static inline void memories_free(struct process_memories *memories)
{
    vec_each (memory, memories) {
        vec_free(&memory->points);
        vec_free(&memory->peak.holdings);
        vec_free(&memory->latest.holdings);
        vec_free(&memory->early.holdings);
        vec_free(&memory->next_early.holdings);
        vec_free(&memory->failure.snapshot.holdings);
    }
    vec_free(memories);
}
