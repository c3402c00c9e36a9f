#include "agent/sources/memory/holders.h"

#include "agent/front/tensors.h"
#include "common/base.h"
#include "common/hash.h"

enum {
    SMALLEST_PART = 4000, /* of the peak, for a holder to be listed */
    STACKLESS_ROOM = HOLDER_KINDS * MOST_MEMORY_DEVICES,
};

static uint16_t *entry_of(struct holders *holders, struct holder_key key)
{
    for (uint64_t slot = hash_mix((uintptr_t)key.stack, key.device);; slot++) {
        uint16_t *entry = &holders->index[slot % COUNT_OF(holders->index)];
        const struct holder_key *other = *entry ? &holders->at[*entry - 1].key : NULL;

        if (!other || (other->stack == key.stack && other->device == key.device &&
                       other->kind == key.kind && other->is_guessed == key.is_guessed))
            return entry;
    }
}

struct holder *holders_find(struct holders *holders, struct holder_key key)
{
    uint16_t *entry = entry_of(holders, key);

    if (!key.stack || (!*entry && holders->count >= MOST_HOLDERS - STACKLESS_ROOM)) {
        key = (struct holder_key){NULL, key.device, key.kind, false};
        entry = entry_of(holders, key);
    }
    if (!*entry) {
        holders->at[holders->count] = (struct holder){.key = key};
        *entry = (uint16_t)++holders->count;
    }
    return &holders->at[*entry - 1];
}

static uint64_t used_bytes(struct gputap_memory_level level)
{
    return level.driver_bytes + level.allocated_bytes;
}

/* Until PyTorch has given its totals, what its cache has is like any other allocation. */
struct gputap_memory_level holders_level(struct holders *holders, uint32_t device)
{
    struct gpu_holdings *gpu = &holders->gpus[device];
    const struct tensor_totals *totals = &tensors.totals[device];
    struct gputap_memory_level level = {gpu->bytes[HOLDS_DRIVER_MEMORY], RELAXED(totals->reserved),
                                        RELAXED(totals->allocated)};

    if (!level.reserved_bytes)
        level.driver_bytes += gpu->bytes[HOLDS_CACHE];
    gpu->most_used_bytes = MAX(gpu->most_used_bytes, used_bytes(level));
    /* A cache stays at its peak for long, and the moment of interest is when it is fullest. */
    if (level_bytes(level) > level_bytes(gpu->at_peak) ||
        (level_bytes(level) == level_bytes(gpu->at_peak) &&
         used_bytes(level) > used_bytes(gpu->at_peak))) {
        gpu->at_peak = level;
        gpu->peak++;
    }
    return level;
}

static uint64_t peak_bytes_of(const struct holders *holders, const struct holder *holder)
{
    return holder->peak == holders->gpus[holder->key.device].peak ? holder->peak_bytes
                                                                  : holder->bytes;
}

void holders_add(struct holders *holders, struct holder *holder, int64_t bytes)
{
    struct gpu_holdings *gpu = &holders->gpus[holder->key.device];
    struct tensor_totals *totals = &tensors.totals[holder->key.device];

    holder->peak_bytes = peak_bytes_of(holders, holder);
    holder->peak = gpu->peak;
    holder->bytes += (uint64_t)bytes;
    holder->blocks += bytes < 0 ? -1U : 1U;
    gpu->bytes[holder->key.kind] += (uint64_t)bytes;
    if (bytes > 0) {
        holders_level(holders, holder->key.device);
    } else if (holder->key.kind == HOLDS_CACHE) { /* PyTorch says so only with its next tensor */
        int64_t reserved = (int64_t)RELAXED(totals->reserved) + bytes;

        SET_RELAXED(totals->reserved, (uint64_t)MAX(reserved, (int64_t)RELAXED(totals->allocated)));
    }
}

/* Returns false if they do not all fit. */
static bool list_from(const struct holders *holders, struct gputap_memory_use *message,
                      struct holder_list list, uint64_t least_bytes)
{
    message->head.count = 0;
    for (const struct holder *holder = holders->at; holder < holders->at + holders->count;
         holder++) {
        const struct holder_key *key = &holder->key;
        struct gputap_holder listed = {key->stack ? key->stack->message.place : 0, holder->bytes,
                                       peak_bytes_of(holders, holder), holder->blocks,
                                       (key->kind == HOLDS_TENSORS ? GPUTAP_HOLDS_TENSORS : 0) |
                                           (key->is_guessed ? GPUTAP_STACK_IS_GUESSED : 0)};

        if (key->kind == HOLDS_CACHE && message->now.reserved_bytes)
            listed.bytes = listed.blocks = 0;
        if (key->kind == HOLDS_CACHE && message->peak.reserved_bytes)
            listed.peak_bytes = 0;
        if (key->device != message->device || MAX(listed.bytes, listed.peak_bytes) < least_bytes)
            continue;
        if (message->head.count == list.capacity)
            return false;
        list.stacks[message->head.count] = key->stack;
        list.at[message->head.count++] = listed;
    }
    return true;
}

void holders_take(struct holders *holders, struct gputap_memory_use *message,
                  struct holder_list list)
{
    struct gpu_holdings *gpu = &holders->gpus[message->device];
    uint64_t most_allocated = atomic_exchange(&tensors.totals[message->device].most_allocated, 0);

    message->now = holders_level(holders, message->device);
    message->peak = gpu->at_peak;
    message->most_used_bytes = MAX(gpu->most_used_bytes, most_allocated);
    message->head.stride = sizeof *list.at;
    for (uint64_t least_bytes = level_bytes(gpu->at_peak) / SMALLEST_PART + 1;
         !list_from(holders, message, list, least_bytes);)
        least_bytes += least_bytes / 4 + 1;
    gpu->at_peak = message->now;
    gpu->peak++;
    gpu->most_used_bytes = 0;
}

void holders_clear(struct holders *holders)
{
    if (holders->count)
        memset(holders->index, 0, sizeof holders->index);
    holders->count = 0;
    memset(holders->gpus, 0, sizeof holders->gpus);
    for (size_t device = 0; device < MOST_MEMORY_DEVICES; device++) {
        struct tensor_totals *totals = &tensors.totals[device];

        totals->allocated = totals->reserved = totals->most_allocated = 0;
    }
}
