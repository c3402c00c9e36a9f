/*
 * The NVTX ranges that each thread has pushed or started. They are followed even while nobody
 * collects, because a range may have been pushed long before a collector comes.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "agent/stack/nvtx_range.h"

/* Is told when a range begins, with `end_ns` 0, and when it ends, on the thread that does that. */
struct nvtx_observer {
    void (*on_range)(void *context, const struct nvtx_range *range, uint64_t end_ns);
    void *context;
};

/* Returns whether ranges can be followed. Call it before any of the next four. */
bool ranges_prepare(void);

/* These return the range's level within its domain, as NVTX asks. A long name is cut. */
int ranges_push(const void *domain, const char *name);
int ranges_pop(const void *domain);

/* Returns an id, with which any thread may end the range. */
uint64_t ranges_start(const char *name);
void ranges_end(uint64_t id);

/* NULL removes the observer. It must stay valid, since a thread may still be calling it. */
void ranges_observe(const struct nvtx_observer *next);

/* The name of one of the calling thread's ranges, innermost first, or NULL past the outermost. */
const char *ranges_name_at(unsigned depth);

/* Copies the names of the ranges of the thread with this pthread_t, innermost first. */
unsigned ranges_copy_names(uintptr_t handle, char names[NVTX_MAX_DEPTH][NVTX_NAME_MAX]);
