/* Endless collection in bounded memory: one segment after another, and windows across them. */
#pragma once

#include "collector/capture/session.h"
#include "collector/serve/window.h"

struct relay {
    struct roster *roster;
    struct store *store;
    uint64_t rotate_ns, fresh_until_ns;
    struct segment *current;
    struct segment *previous; /* for a few seconds after each rotation, or NULL */
    struct totals totals;
    uint64_t dropped_paths;
    VEC(struct window *) windows;
    struct table ring_losses, ring_losses_before; /* by PID: now, and when `current` began */
};

void relay_init(struct relay *relay, struct roster *roster, struct store *store, double seconds);
struct listener relay_listener(struct relay *relay);

/* Call often. */
void relay_tend(struct relay *relay);

/* Brings the totals and the members' series up to date. */
void relay_harvest(struct relay *relay);

/* Both go by the last harvest, so a window that opens as another closes misses nothing. */
void relay_open_window(struct relay *relay, struct window *window, bool by_process);
void relay_close_window(struct relay *relay, struct window *window);

/* Returns true once nothing more is awaited from the processes. */
bool relay_wind_down(struct relay *relay);

/* Ends the segments. Windows can still be closed, until relay_free. */
void relay_finish(struct relay *relay);
void relay_free(struct relay *relay);
