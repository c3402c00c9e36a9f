#include "agent/base/graph_ids.h"

#include "agent/base/graph_shapes.h"
#include "agent/base/state.h"
#include "common/base.h"
#include "common/hash.h"

enum {
    SETS = 4096,
    WAYS = 8 /* one cache line */
};

/* Each entry is a tag of the graph's handle above its id, or 0. */
static _Alignas(64) _Atomic uint64_t entries[SETS][WAYS];
static _Atomic uint32_t highest;

/* The ids that updated graphs had in their other shapes, each under a tag. The latest one wins. */
static _Atomic uint64_t shelved[1024];

static _Atomic uint64_t *set_of(const void *graph, uint64_t *tag)
{
    uint64_t hash = hash_mix((uintptr_t)graph, 0);

    *tag = hash >> 32 | 1;
    return entries[hash % SETS];
}

/* In a full set another graph loses its id, and so goes on under a new one. */
static uint32_t find_or_add(const void *graph, uint32_t wanted_id)
{
    uint64_t tag;
    _Atomic uint64_t *set = set_of(graph, &tag);

    for (int way = 0; way < WAYS; way++) {
        uint64_t entry = RELAXED(set[way]);
        if (entry >> 32 == tag)
            return (uint32_t)entry;
    }

    uint32_t id = wanted_id ?: ++highest;
    for (int way = 0; way < WAYS; way++)
        if (atomic_compare_exchange_strong(&set[way], &(uint64_t){0}, tag << 32 | id))
            return id;
    set[id % WAYS] = tag << 32 | id;
    return id;
}

static void remove_entry(const void *graph)
{
    uint64_t tag;
    _Atomic uint64_t *set = set_of(graph, &tag);

    for (int way = 0; way < WAYS; way++)
        if (set[way] >> 32 == tag)
            set[way] = 0;
}

/* No handle is odd, so this key is free for the graph's first id, which outlasts its updates. */
static const void *first_id_key(const void *graph)
{
    return (const char *)graph + 1;
}

uint32_t graph_id_of(const void *graph)
{
    return find_or_add(graph, 0);
}

void graph_id_follow_update(const void *graph, void *source)
{
    uint32_t old_shape = graph_shape_of(graph);

    graph_shape_note(graph, source);
    if (graph_shape_of(graph) == old_shape)
        return;

    uint32_t old_id = graph_id_of(graph), first_id = find_or_add(first_id_key(graph), old_id);
    uint64_t old = hash_mix(first_id, old_shape), new = hash_mix(first_id, graph_shape_of(graph));
    uint64_t entry = RELAXED(shelved[new % COUNT_OF(shelved)]);

    SET_RELAXED(shelved[old % COUNT_OF(shelved)], old >> 32 << 32 | old_id);
    remove_entry(graph);
    if (entry >> 32 == new >> 32)
        find_or_add(graph, (uint32_t)entry);
}

void graph_id_forget(const void *graph)
{
    remove_entry(graph);
    remove_entry(first_id_key(graph));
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
