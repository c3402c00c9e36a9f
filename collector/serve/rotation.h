/*
 * Endless collection in bounded memory: rotates from one segment to the next, as logs are rotated,
 * and keeps the totals and the delta profiles that span segments.
 */
#pragma once

#include "collector/capture/session.h"
#include "collector/serve/delta.h"

struct rotation {
    struct registry *registry;
    struct store *store;
    uint64_t rotate_ns, fresh_until_ns;
    struct segment *current;
    struct segment *previous; /* for a few seconds after each rotation, or NULL */
    struct totals totals;
    struct tail tail;
    uint64_t dropped_paths;
    VEC(struct delta *) deltas;
    struct table ring_losses, ring_losses_before; /* by PID: now, and when `current` began */
};

void rotation_init(struct rotation *rotation, struct registry *registry, struct store *store,
                   double seconds);
struct listener rotation_listener(struct rotation *rotation);

/* What a process's running totals have gained. */
struct gputap_losses losses_since(const struct gputap_losses *losses,
                                  const struct gputap_losses *before);

/* Call often. */
void rotation_poll(struct rotation *rotation);

/* Brings the totals and the processes' series up to date. */
void rotation_aggregate(struct rotation *rotation);

/* Both use the last aggregation, so a delta that opens as another closes misses nothing. */
void rotation_open_delta(struct rotation *rotation, struct delta *delta, bool by_process);
void rotation_close_delta(struct rotation *rotation, struct delta *delta);

/* Whether symbol lookups are under way, which go faster if rotation_poll is called more often. */
bool rotation_awaits_symbols(const struct rotation *rotation);

/* Returns true once nothing more is awaited from the processes. */
bool rotation_wind_down(struct rotation *rotation);

/* Ends the segments. Deltas can still be closed, until rotation_free. */
void rotation_finish(struct rotation *rotation);
void rotation_free(struct rotation *rotation);
