/* Which of CUPTI's callbacks are on, and where each goes. All but the last two: worker only. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "agent/options.h"

int callbacks_subscribe(void);

/* Turns on the launch callbacks of one kind. */
int callbacks_enable(enum launch_kind kind);

/*
 * Turns them off, unless a launch still needs its exit callback after `patience_ns`. Then it
 * returns false, and they stay on.
 */
bool callbacks_disable(enum launch_kind kind, uint64_t patience_ns);

/* The callbacks other than launches, which are on for as long as a collector listens. */
int callbacks_enable_others(bool enable);

/*
 * Reads CUPTI's next correlation id by making a harmless driver call. Once tracing has been on,
 * every launch takes an id even while its callbacks are off, so this counts launches for free.
 */
bool callbacks_read_correlation_id(uint32_t *id);

/* A launching thread pins the callbacks while it needs its exit callback. False: too late. */
bool callbacks_pin(enum launch_kind kind);
void callbacks_unpin(enum launch_kind kind);
