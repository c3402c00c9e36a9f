/*
 * What `serve` knows, across segments, of a process's GPU memory and of whether its GPU is stuck.
 */
#pragma once

#include "collector/profile/profile.h"

enum memory_figure {
    FOLLOWED_BYTES,
    RESERVED_BYTES, /* this and the next are NAN without PyTorch */
    ALLOCATED_BYTES,
    MEMORY_FIGURES
};

/* All zero at first. */
struct incidents {
    uint64_t hang_segment, memory_segment; /* the serials of the last that have told of each */
    double stuck_ns, failures;
    size_t gpu_count;
    struct {
        uint32_t device;
        double figures[MEMORY_FIGURES];
    } gpus[16];
};

/* `failures_added` is the segment's own count of what it has added. A new hang or failure is
 * logged. */
void incidents_update(struct incidents *incidents, const struct profile *profile, uint32_t process,
                      uint64_t segment, uint64_t *failures_added);
