/* The correlation filter: passes on the kernel records of admitted launches, and no others. */
#pragma once

#include "agent/sources/source.h"

/* On CUPTI's thread or the worker. Takes the correlation lock. */
void filter_records(struct source *self, const struct record_batch *batch);
