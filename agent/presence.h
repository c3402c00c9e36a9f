/*
 * Whether CUPTI is in the process. By default it is away, the front reports launches, and CUPTI
 * only visits: it starts with the program's threads held, traces everything, and is finalized with
 * the threads held again. Where a collector or a setting needs it all the time, it becomes
 * resident, and then never leaves. Worker only.
 */
#pragma once

#include "agent/presence_state.h"

/* `after_cupti_starts` is called each time that CUPTI has been loaded or started. */
void presence_init(struct presence *presence, struct source_set *sources,
                   void (*after_cupti_starts)(void));

/*
 * Places or removes the front, and has CUPTI come or go, as the requests and the sources need.
 * `is_late`: the program may be using CUDA already. Returns false if collecting must wait.
 */
bool presence_update(struct presence *presence, bool is_wanted, bool is_late);

/* Between ticks: ends a visit on time. The first says when it is next due, or UINT64_MAX. */
uint64_t presence_next_ns(const struct presence *presence);
void presence_step(struct presence *presence);

/* Adds its flags, its note and the leak to a status. */
void presence_describe(struct presence *presence, struct gputap_status *status);
