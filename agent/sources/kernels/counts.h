/* Gathers the threads' launch counts, and sends them to collectors. Worker only. */
#pragma once

#include "agent/sources/kernels/state.h"

/* Sends the counts since the last call. */
struct workload counts_send(struct kernels *kernels);
