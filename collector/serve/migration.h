/*
 * Moves running processes from one segment to the next, so that no launch is lost or counted twice.
 * An agent cannot know of this. So the new segment is told again what the agent has said once, and
 * the old one stays for the launches that it has half of.
 */
#pragma once

#include "collector/serve/segment.h"

/* Whether no process is between its counts and the status that closes them. */
bool migration_can_begin(const struct segment *old);
void migration_begin(const struct segment *old, struct segment *next);

/* Gives an event, or each of its kernels, to the segment that it belongs to. */
void migration_route(struct segment *old, struct segment *next, const struct event *event);

/* Whether the old segment awaits nothing more. */
bool migration_is_over(const struct segment *old);
