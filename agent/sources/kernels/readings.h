/* Turns the stopwatches of picked launches into kernel messages. Worker only. */
#pragma once

#include "agent/sources/kernels/state.h"

/*
 * Sends those that have finished. With `may_wait`, one that a visit would improve is kept for a
 * moment. Returns how many are still running. Takes the correlation lock.
 */
size_t readings_send(struct kernels *kernels, bool may_wait);
