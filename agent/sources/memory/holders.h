/*
 * Sums each GPU's allocations by stack, now and at the peak. The caller keeps one thread at a time
 * in here.
 */
#pragma once

#include <gputap/memory.h>

#include "agent/sources/stack_store.h"

enum {
    MOST_HOLDERS = 16384
};

enum holder_kind {
    HOLDS_DRIVER_MEMORY,
    HOLDS_CACHE, /* what PyTorch's caching allocator has from the driver */
    HOLDS_TENSORS,
    HOLDER_KINDS
};

struct holder_key {
    struct kept_stack *stack; /* or NULL */
    uint16_t device;
    uint8_t kind; /* enum holder_kind */
    bool is_guessed;
};

struct holder {
    struct holder_key key;
    uint64_t bytes;
    uint32_t blocks;

    /* Unless `peak` is its GPU's, it has not changed since that, and had `bytes` then too. */
    uint64_t peak, peak_bytes;
};

struct gpu_holdings {
    uint64_t bytes[HOLDER_KINDS];
    uint64_t peak; /* rises with each new one */
    struct gputap_memory_level at_peak;
    uint64_t most_used_bytes;
};

/* All zero is empty. */
struct holders {
    struct gpu_holdings gpus[MOST_MEMORY_DEVICES];
    size_t count;
    uint16_t index[2 * MOST_HOLDERS];
    struct holder at[MOST_HOLDERS];
};

/* When there are too many, it gives one without a stack. */
struct holder *holders_find(struct holders *holders, struct holder_key key);

/* A block comes or, with negative `bytes`, goes. */
void holders_add(struct holders *holders, struct holder *holder, int64_t bytes);

/* Takes in PyTorch's latest totals too, and notes a new peak. */
struct gputap_memory_level holders_level(struct holders *holders, uint32_t device);

struct holder_list {
    size_t capacity;
    struct gputap_holder *at;
    struct kept_stack **stacks;
};

/*
 * Fills in the message's levels and count, and lists the largest holders. The next message's peak
 * begins now.
 */
void holders_take(struct holders *holders, struct gputap_memory_use *message,
                  struct holder_list list);

void holders_clear(struct holders *holders);

static inline uint64_t level_bytes(struct gputap_memory_level level)
{
    return level.driver_bytes + level.reserved_bytes;
}
