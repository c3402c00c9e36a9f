/*
 * The driver and CUPTI number streams differently, and each visit may number them anew. A stream
 * goes by the number that its first visit gave it, which is what other CUPTI tools show too.
 * Hold the correlation lock.
 */
#pragma once

#include <stdint.h>

#include "common/base.h"

struct stream_ids {
    struct {
        uint32_t driver, shown;
    } at[1024];      /* the latest one wins */
    uint32_t offset; /* from the driver's number to CUPTI's, as last seen */
};

/* For a stream that no visit has seen, this guesses from the others. */
static inline uint32_t stream_id_shown(const struct stream_ids *ids, uint32_t driver_id)
{
    size_t place = driver_id % COUNT_OF(ids->at);

    if (!driver_id)
        return 0;
    if (ids->at[place].driver == driver_id)
        return ids->at[place].shown;
    return (int32_t)(driver_id + ids->offset) > 0 ? driver_id + ids->offset : driver_id;
}

/* Returns the number to show. */
static inline uint32_t stream_id_learn(struct stream_ids *ids, uint32_t driver_id,
                                       uint32_t cupti_id)
{
    size_t place = driver_id % COUNT_OF(ids->at);

    if (ids->at[place].driver != driver_id) {
        ids->at[place].driver = driver_id;
        ids->at[place].shown = cupti_id;
        ids->offset = cupti_id - driver_id;
    }
    return ids->at[place].shown;
}
