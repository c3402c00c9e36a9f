/* Sends each process's profile to Parca and Pyroscope, in windows that follow without a gap. */
#pragma once

#include "collector/serve/backend.h"
#include "collector/serve/relay.h"
#include "collector/serve/wire.h"

struct push {
    struct backend backends[BACKEND_KINDS];
    struct fixed_labels fixed;
    uint64_t interval_ns;
    struct relay *relay; /* or NULL while there is no window */
    struct window window;
};

int push_open(struct push *push, const struct serve_options *options); /* reports */
void push_start(struct push *push, struct relay *relay);

/* Call often, and more so while it returns true, since a request is under way. */
bool push_tend(struct push *push);

/* Sends the last window, and gives the servers a few seconds to take what is queued. */
void push_finish(struct push *push);
void push_close(struct push *push);
