/*
 * Follows each thread's calls to NCCL through the NVTX ranges round them, to tell what its launches
 * are for. That goes on while nobody collects, since a collector may come in the middle of a group.
 * Every function concerns the calling thread, and takes no lock.
 */
#pragma once

#include "agent/stack/collective.h"
#include "common/nvtx_abi.h"

#define NCCL_DOMAIN "NCCL"

/* Returns whether calls can be followed. Call it before nccl_enter and nccl_leave. */
bool nccl_prepare(void);

/* The number by which nccl_enter knows a range's name; 0 for a function of no interest. */
uint8_t nccl_function_of(const char *name);

/* For every push and pop in NCCL's domain. The payload may be NULL. */
void nccl_enter(uint8_t number, const struct nvtx_payload *data);
void nccl_leave(const struct nvtx_payload *data);

/* Whether a launch that the thread makes now is for a collective, and then for which. */
bool nccl_find_collective(struct collective *collective);
