#include "agent/drain.h"

#include <stdatomic.h>

#include "common/hash.h"

enum {
    SETS = 1024,
    WAYS = 8 /* one cache line */
};

/* Each entry is a tag of the graph's handle above a correlation id, or 0. */
static _Alignas(64) _Atomic uint64_t entries[SETS][WAYS];

static _Atomic uint64_t *set_of(const void *graph, uint64_t *tag)
{
    uint64_t hash = hash_mix((uintptr_t)graph, 0);

    *tag = hash >> 32 | 1;
    return entries[hash % SETS];
}

bool drain_expect(const void *graph, uint32_t correlation_id)
{
    uint64_t tag;
    _Atomic uint64_t *set = set_of(graph, &tag);

    for (int way = 0; way < WAYS; way++) {
        uint64_t empty = 0;
        if (atomic_compare_exchange_strong(&set[way], &empty, tag << 32 | correlation_id))
            return true;
    }
    return false;
}

bool drain_needed(const void *graph)
{
    uint64_t tag;
    _Atomic uint64_t *set = set_of(graph, &tag);

    for (int way = 0; way < WAYS; way++)
        if (set[way] >> 32 == tag)
            return true;
    return false;
}

/* Removes the graph's entry for this replay, or its entries for all other replays. */
static void remove_entries(const void *graph, uint32_t correlation_id, bool this_replay)
{
    uint64_t tag;
    _Atomic uint64_t *set = set_of(graph, &tag);

    for (int way = 0; way < WAYS; way++) {
        uint64_t entry = set[way];
        if (entry >> 32 == tag && ((uint32_t)entry == correlation_id) == this_replay)
            atomic_compare_exchange_strong(&set[way], &entry, 0);
    }
}

void drain_replayed(const void *graph, uint32_t correlation_id)
{
    remove_entries(graph, correlation_id, false);
}

void drain_forget(const void *graph, uint32_t correlation_id)
{
    remove_entries(graph, correlation_id, true);
}
