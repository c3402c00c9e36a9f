#include "agent/stack/open_ranges.h"

#include <stdatomic.h>

#define CLAIMED UINT64_MAX /* in place of an id, while one thread reads or writes the range */

enum {
    MOST_OPEN_RANGES = 1024
};

/* A range's place is its id modulo their number. */
static struct place {
    _Atomic uint64_t id; /* 0 if the place is free */
    struct nvtx_range range;
} places[MOST_OPEN_RANGES];
static _Atomic uint64_t last_id;
static atomic_uint count;

uint64_t open_ranges_add(const struct nvtx_range *range)
{
    for (int tries = 0; tries < MOST_OPEN_RANGES && count < MOST_OPEN_RANGES; tries++) {
        uint64_t id = ++last_id;
        struct place *place = &places[id % MOST_OPEN_RANGES];

        if (atomic_compare_exchange_strong(&place->id, &(uint64_t){0}, CLAIMED)) {
            count++;
            place->range = *range;
            place->id = id;
            return id;
        }
    }
    return ++last_id;
}

bool open_ranges_has(uint64_t id)
{
    return places[id % MOST_OPEN_RANGES].id == id;
}

bool open_ranges_remove(uint64_t id, struct nvtx_range *range)
{
    struct place *place = &places[id % MOST_OPEN_RANGES];

    if (!id || id == CLAIMED || !atomic_compare_exchange_strong(&place->id, &id, CLAIMED))
        return false;
    *range = place->range;
    count--;
    place->id = 0;
    return true;
}
