/*
 * Finds a safe moment to subscribe to CUPTI in a program that is already running. Worker only.
 *
 * cuptiSubscribe announces its table of callbacks a moment before it has allocated it, and a thread
 * that makes or destroys a graph node in between crashes. Nothing can hold such threads back. So
 * the agent waits until no graph has been made for a while, and keeps that moment short.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct cupti_library;

/* All zero at first. */
struct late_start {
    uint32_t last_id;
    uint64_t changed_ns;
};

/* Call at each tick, and subscribe at once when it returns true. The first call starts CUPTI. */
bool late_start_is_safe(struct late_start *start, const struct cupti_library *cupti);
