#include "agent/base/graph_ids.h"

#include "agent/base/state.h"
#include "common/hash.h"

enum {
    SETS = 4096,
    WAYS = 8 /* one cache line */
};

/* Each entry is a tag of the graph's handle above its id, or 0. */
static _Alignas(64) _Atomic uint64_t entries[SETS][WAYS];
static _Atomic uint32_t highest;

static _Atomic uint64_t *set_of(const void *graph, uint64_t *tag)
{
    uint64_t hash = hash_mix((uintptr_t)graph, 0);

    *tag = hash >> 32 | 1;
    return entries[hash % SETS];
}

/* In a full set another graph loses its id, and so goes on under a new one. */
uint32_t graph_id_of(const void *graph)
{
    uint64_t tag;
    _Atomic uint64_t *set = set_of(graph, &tag);

    for (int way = 0; way < WAYS; way++) {
        uint64_t entry = RELAXED(set[way]);
        if (entry >> 32 == tag)
            return (uint32_t)entry;
    }

    uint32_t id = ++highest;
    for (int way = 0; way < WAYS; way++)
        if (atomic_compare_exchange_strong(&set[way], &(uint64_t){0}, tag << 32 | id))
            return id;
    set[id % WAYS] = tag << 32 | id;
    return id;
}

void graph_id_forget(const void *graph)
{
    uint64_t tag;
    _Atomic uint64_t *set = set_of(graph, &tag);

    for (int way = 0; way < WAYS; way++)
        if (set[way] >> 32 == tag)
            set[way] = 0;
}

void graph_ids_forget_all(void)
{
    for (int set = 0; highest && set < SETS; set++)
        for (int way = 0; way < WAYS; way++)
            if (RELAXED(entries[set][way]))
                entries[set][way] = 0;
}

uint32_t graph_ids_highest(void)
{
    return highest;
}
