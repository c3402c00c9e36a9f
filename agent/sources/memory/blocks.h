/*
 * The allocations that are alive, by address or handle, so that one that is freed can be taken from
 * its holder. The caller keeps one thread at a time in here.
 */
#pragma once

#include "agent/base/memory.h"
#include "agent/sources/memory/holders.h"

/* All zero is empty. */
struct blocks {
    struct pool pool;
    struct block *buckets[1 << 14];
};

/* For a call that allocates or creates. False if there is no room. */
bool blocks_add(struct blocks *blocks, struct holders *holders, const struct memory_call *call,
                struct holder *holder);

/* For any other call. One about a block that is not known does nothing. */
void blocks_change(struct blocks *blocks, struct holders *holders, const struct memory_call *call);

void blocks_clear(struct blocks *blocks);
