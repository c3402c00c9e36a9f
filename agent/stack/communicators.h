/*
 * What NCCL has told of its communicators as it made them, which is usually long before a collector
 * comes. Any thread may call; no lock is taken, and nothing is allocated.
 */
#pragma once

#include <stdint.h>

/* `hash` is 0 where NCCL has not computed it yet, and `members` is 0 where it does not tell. */
void communicators_add(uint64_t hash, uint32_t members);
void communicators_remove(uint64_t hash);

/* 0 if that is not known. */
uint32_t communicators_members(uint64_t hash);

/* A process may be several members of one communicator, each on a GPU of its own. */
void communicators_add_devices(uint64_t first, uint64_t count);
uint32_t communicators_devices(void);
