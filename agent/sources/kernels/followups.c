#include "agent/sources/kernels/followups.h"

#include "common/hash.h"

static _Atomic uint64_t *set_of(struct followups *followups, const void *graph, uint64_t *tag)
{
    uint64_t hash = hash_mix((uintptr_t)graph, 0);

    *tag = hash >> 32 | 1;
    return followups->entries[hash % FOLLOWUP_SETS];
}

bool followup_expect(struct followups *followups, const void *graph, uint32_t correlation_id)
{
    uint64_t tag;
    _Atomic uint64_t *set = set_of(followups, graph, &tag);

    for (int way = 0; way < FOLLOWUP_WAYS; way++) {
        uint64_t empty = 0;
        if (atomic_compare_exchange_strong(&set[way], &empty, tag << 32 | correlation_id))
            return true;
    }
    return false;
}

bool followup_is_due(struct followups *followups, const void *graph)
{
    uint64_t tag;
    _Atomic uint64_t *set = set_of(followups, graph, &tag);

    for (int way = 0; way < FOLLOWUP_WAYS; way++)
        if (set[way] >> 32 == tag)
            return true;
    return false;
}

/* Removes the graph's entry for this replay, or its entries for all other replays. */
static void remove_entries(struct followups *followups, const void *graph, uint32_t correlation_id,
                           bool this_replay)
{
    uint64_t tag;
    _Atomic uint64_t *set = set_of(followups, graph, &tag);

    for (int way = 0; way < FOLLOWUP_WAYS; way++) {
        uint64_t entry = set[way];
        if (entry >> 32 == tag && ((uint32_t)entry == correlation_id) == this_replay)
            atomic_compare_exchange_strong(&set[way], &entry, 0);
    }
}

void followup_done(struct followups *followups, const void *graph, uint32_t correlation_id)
{
    remove_entries(followups, graph, correlation_id, false);
}

void followup_forget(struct followups *followups, const void *graph, uint32_t correlation_id)
{
    remove_entries(followups, graph, correlation_id, true);
}
