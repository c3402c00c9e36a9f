/* A visit traces every launch, so the exact time of each site is sent beside its samples. */
#pragma once

#include "agent/sources/kernels/state.h"

/* Worker only, with the correlation lock. Sends what has been traced since the last call. */
void tallies_send(struct kernels *kernels, bool is_visit_over);
