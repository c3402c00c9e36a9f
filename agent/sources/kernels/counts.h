/*
 * Gathers the threads' launch counts, sends them, and sees whether a visit is wanted. Worker only.
 */
#pragma once

#include "agent/sources/kernels/state.h"

/* Sends the counts since the last call. Takes the correlation lock. */
struct workload counts_send(struct kernels *kernels);
