/* Sends each process's delta profiles to Parca and Pyroscope, with no gap between two. */
#pragma once

#include "collector/serve/backend.h"
#include "collector/serve/push_body.h"
#include "collector/serve/rotation.h"

struct push {
    struct backend backends[BACKEND_KINDS];
    struct fixed_labels fixed;
    uint64_t interval_ns;
    struct rotation *rotation; /* or NULL while there is no open delta */
    struct delta delta;
};

int push_open(struct push *push, const struct serve_options *options); /* reports */
void push_start(struct push *push, struct rotation *rotation);

/* Call often, and more so while it returns true, since a request is under way. */
bool push_poll(struct push *push);

/* Sends the last delta, and gives the servers a few seconds to take what is queued. */
void push_finish(struct push *push);
void push_close(struct push *push);
