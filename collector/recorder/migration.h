/*
 * Moves running processes from one recorder to the next, so that no launch is lost or counted
 * twice. Agents do not know of the move. So the new recorder is told again what each agent has said
 * only once, and the old recorder stays for the launches that it has half of.
 */
#pragma once

#include "collector/recorder/recorder.h"

/* Whether no process is between its counts and the status that closes them. */
bool migration_can_begin(const struct recorder *old);
void migration_begin(const struct recorder *old, struct recorder *next);

/* Gives an event, or each of its kernels, to the recorder that it belongs to. */
void migration_route(struct recorder *old, struct recorder *next, const struct event *event);

/* Whether the old recorder awaits nothing more. */
bool migration_is_over(const struct recorder *old);
