/* The agent's end of the shared-memory transport, which common/ring.h describes. */
#pragma once

#include <gputap/messages.h>
#include <stdbool.h>
#include <stddef.h>

/* Once, before any message: gives a ring to the collector that started this program, if one did. */
void ring_open(void);

/* On the worker, every tick: lets go of a collector that has left. */
void ring_tend(void);

/* Any thread: whether that collector is still there, and its set of enum request. */
bool ring_is_open(void);
unsigned ring_requests(void);

/* Any thread. Takes no lock and never waits; what does not fit is counted. */
void ring_put(const struct gputap_message *message, size_t size);
