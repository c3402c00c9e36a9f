/*
 * The graphs whose last traced replay still has records to be read.
 *
 * A traced replay points the graph's nodes at CUPTI's timestamp slots, and untraced replays go on
 * writing there, over the times that we wait for. Only another traced replay points them
 * elsewhere. So a picked replay is drained by tracing the next replay of that graph too, on
 * whichever thread it comes, and discarding its records.
 *
 * Lock-free; any thread.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Notes a picked replay. False if there is no room, and then it must not be kept. */
bool drain_expect(const void *graph, uint32_t correlation_id);

/* Whether the replay that is about to be launched must be traced. */
bool drain_needed(const void *graph);

/* A traced replay has been launched, which drains every earlier one. */
void drain_replayed(const void *graph, uint32_t correlation_id);

/* The picked replay is no longer awaited. */
void drain_forget(const void *graph, uint32_t correlation_id);
