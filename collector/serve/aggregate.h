/*
 * Aggregation turns the launches that a segment has counted since the last aggregation into GPU
 * time, using recent timings, and adds that to totals which only ever rise. Each launch is added
 * once: the launches of a site that has no timing yet wait for one.
 */
#pragma once

#include "collector/serve/segment.h"

/* Over all segments and processes: from a name to a uint64_t. */
struct totals {
    struct table losses, counters;
};

void totals_init(struct totals *totals);
void totals_free(struct totals *totals);

void aggregate(struct segment *segment, struct totals *totals);
