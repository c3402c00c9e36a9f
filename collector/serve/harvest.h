/*
 * Turns a segment's launch counts since the last harvest into GPU time, by the timings of the last
 * few harvests, and adds that to totals which only ever rise. Each launch is booked once: those of
 * a site that has no timing yet wait for one.
 */
#pragma once

#include "collector/serve/segment.h"

/* Over all segments and processes: from a name to a uint64_t. */
struct totals {
    struct table losses, counters;
};

void totals_init(struct totals *totals);
void totals_free(struct totals *totals);

void harvest(struct segment *segment, struct totals *totals);
