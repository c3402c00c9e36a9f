/* A launch call that one of the program's threads is making, as sources are told of it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/cupti_abi.h"

enum launch_kind {
    EAGER,
    GRAPH,
    LAUNCH_KINDS
};

struct launch {
    enum launch_kind kind;
    int32_t cbid; /* CUPTI's id of the outermost call; negated for the driver API */
    uint32_t correlation_id, context_id;
    const void *handle; /* of the function or the graph; NULL for a legacy launch call */

    /* Eager launches only. Either may be NULL, and `symbol` may point anywhere. */
    const char *symbol;
    const struct cupti_geometry *geometry;

    const char *api; /* the name of the outermost call, once the launch has ended */
};
