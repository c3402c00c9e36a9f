/*
 * Finds a safe moment to subscribe to CUPTI in a program that is already running. Worker only.
 *
 * cuptiSubscribe announces its table of callbacks a moment before it has allocated it, and a thread
 * that makes or destroys a graph node in between crashes. Nothing can hold such threads back. So
 * the agent waits until no graph has been made for a while, and keeps that moment short.
 */
#pragma once

#include <stdbool.h>

/* Call at each tick, and subscribe at once when it returns true. The first call starts CUPTI. */
bool lull_has_come(void);
