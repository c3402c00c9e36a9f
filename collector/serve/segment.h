/*
 * One recording of the endless series that `serve` makes. Everything that grows with what processes
 * do is in here, and is freed when the segment ends.
 */
#pragma once

#include "collector/recorder/recorder.h"
#include "collector/serve/recent.h"
#include "collector/serve/registry.h"
#include "collector/serve/store.h"
#include "collector/serve/tail.h"

/* A process of the recording, under the same number. */
struct segment_process {
    struct registry_entry *entry;
    uint64_t overhead_added_ns, steps_added, steps_added_ns, failures_added;
    bool is_closed;
};

struct segment {
    uint64_t serial;
    struct registry *registry;
    struct store *store;
    struct tail *tail;
    struct recorder *recorder; /* NULL after segment_finish */
    struct stored_file stored;
    struct profile profile;
    VEC(struct segment_process) processes;
    size_t inherited_bytes; /* of the dictionary, once the running processes have migrated */

    /* The state of aggregate.c. */
    uint64_t aggregated_ns;
    struct recent recent;
    VEC(struct usage) added; /* to the totals so far, for each leaf of the profile */
    struct table losses_added, counters_added;
    struct table kernel_labels, label_ids; /* the second: from a name's string id to its label's */
};

struct segment *segment_new(uint64_t serial, struct registry *registry, struct store *store,
                            struct tail *tail);

/* Begins the migration of the processes that are running in `previous`. */
void segment_inherit(struct segment *segment, const struct segment *previous);

/* While processes migrate, `previous` gets the events that belong to it. Otherwise it is NULL. */
void segment_take_event(struct segment *segment, struct segment *previous,
                        const struct event *event);
void segment_take_losses(struct segment *segment, uint32_t pid, const struct gputap_losses *losses);

/* Records the ranks that the registry has learnt since their processes came. */
void segment_follow_ranks(struct segment *segment);

/* Whether the segment holds as much memory as one should. */
bool segment_is_full(const struct segment *segment);

/* Ends the recording without waiting for anything. The profile stays until segment_free. */
void segment_finish(struct segment *segment);
void segment_free(struct segment *segment);
