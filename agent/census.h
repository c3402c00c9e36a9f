/* Gathers the threads' launch counts, and tells collectors. Worker only. */
#pragma once

#include "agent/budget.h"

/* Sends the counts since the last call. */
struct workload census_take(void);
