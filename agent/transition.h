/*
 * Takes CUPTI into the process and out again, with the program's threads held. An attempt that
 * finds no safe moment sets `obstacle` and `retry_ns`. Worker only.
 */
#pragma once

#include "agent/presence_state.h"

/*
 * `is_needed`: a collector is waiting for it. Unless `is_late`, the only thread in the driver is
 * the caller, in cuInit, and nobody is held.
 */
void transition_start(struct presence *presence, bool is_visit, bool is_late, bool is_needed);

/* If some thread can get round the front, CUPTI becomes resident instead. */
void transition_end_visit(struct presence *presence);

/* The visit's session goes on for good. */
void transition_settle(struct presence *presence, bool is_continuous);

/* Whether a visit has been unable to end for a while. */
bool transition_is_overdue(const struct presence *presence);

/* Retires a front that has stayed only for a resident CUPTI to settle, once that time is over. */
void transition_dismiss_front(struct presence *presence);
