/*
 * The graphs whose next replay must be traced too, as a follow-up to a picked one.
 *
 * A traced replay points the graph's nodes at CUPTI's timestamp slots, and untraced replays go on
 * writing there, over the times that we wait for. Only another traced replay points the nodes
 * elsewhere. So the replay after a picked one is traced, on whichever thread it comes, and its
 * records are discarded.
 *
 * Lock-free; any thread.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    FOLLOWUP_SETS = 1024,
    FOLLOWUP_WAYS = 8 /* one cache line */
};

/* Each entry is a tag of the graph's handle above a correlation id, or 0. */
struct followups {
    _Alignas(64) _Atomic uint64_t entries[FOLLOWUP_SETS][FOLLOWUP_WAYS];
};

/* Notes a picked replay. False if there is no room, and then the pick must be given up. */
bool followup_expect(struct followups *followups, const void *graph, uint32_t correlation_id);

/* Whether the replay that is about to be launched must be traced. */
bool followup_is_due(struct followups *followups, const void *graph);

/* A traced replay has been launched, which is the follow-up of every earlier one. */
void followup_done(struct followups *followups, const void *graph, uint32_t correlation_id);

/* The picked replay's records are no longer awaited. */
void followup_forget(struct followups *followups, const void *graph, uint32_t correlation_id);
