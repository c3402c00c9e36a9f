/*
 * Finds the labels of processes that are first known by their events, as in `record` and `top`.
 * A task looks into each process, so none of these calls waits. All are for the collecting thread.
 */
#pragma once

#include "collector/capture/labels.h"
#include "collector/capture/ledgers.h"

/* Set `ledgers` first. They stand in for a process that has ended, or cannot be looked into. */
struct labeller {
    VEC(struct labelled *) processes; /* oldest first */
    struct ledgers *ledgers;
};

/* Begins to look into a process; or returns false if that agent has been met. Instance 0 is any. */
bool labeller_meet(struct labeller *labeller, uint32_t pid, uint64_t instance);

/*
 * Call it after labeller_settle, when the process launches. A worker may have set its rank since it
 * started CUDA. Returns whether a second look has begun, which happens at most once.
 */
bool labeller_look_again(struct labeller *labeller, uint32_t pid);

/* Whether more labels may still come. A look at a process gets a few seconds at most. */
bool labeller_is_busy(const struct labeller *labeller, uint32_t pid);

/* Copies out what is known by now, and ends the look. */
void labeller_settle(struct labeller *labeller, uint32_t pid, struct labels *labels);

void labeller_free(struct labeller *labeller);
