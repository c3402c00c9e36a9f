/*
 * The NVTX start/end ranges that are open. Unlike a push/pop range, one may end on any thread and
 * in any order, so they are kept for the whole process. No function here takes a lock.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "agent/stack/nvtx_range.h"

/* Returns the range's id, which is never 0. If there is no room, that id is never open. */
uint64_t open_ranges_add(const struct nvtx_range *range);

bool open_ranges_has(uint64_t id);

/* Returns whether the range was open, and then gives it. */
bool open_ranges_remove(uint64_t id, struct nvtx_range *range);
