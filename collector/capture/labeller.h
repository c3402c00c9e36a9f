/*
 * Finds the labels of processes that are first known by their events, as in `record` and `top`.
 * A task looks into each process, so none of these calls waits. All are for the collecting thread.
 */
#pragma once

#include "collector/capture/labels.h"

/* All zero is ready for use. */
struct labeller {
    VEC(struct labelled *) processes; /* oldest first */
    pid_t child;                      /* that runs `command`, or 0 */
    char *const *command;
};

/* Begins to look into a process; or returns false if that agent has been met. Instance 0 is any. */
bool labeller_meet(struct labeller *labeller, uint32_t pid, uint64_t instance);

/* Whether more labels may still come. That ends a few seconds after labeller_meet at the latest. */
bool labeller_is_busy(const struct labeller *labeller, uint32_t pid);

/* Copies out what is known by now, and looks no further. */
void labeller_settle(struct labeller *labeller, uint32_t pid, struct labels *labels);

void labeller_free(struct labeller *labeller);
