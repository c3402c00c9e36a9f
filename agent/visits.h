/* When a visit begins, and when it has lasted long enough. Worker only. */
#pragma once

#include "agent/presence_state.h"

#define OTHER_TOOL "another tool, such as torch.profiler, Proton or Nsight, uses CUPTI"

/* Whether this driver and this CUPTI allow a safe end. */
bool visits_can_end(const struct presence *presence);

/* Why no visit can be made, even one that a collector asks for; or NULL. */
const char *visits_why_impossible(struct presence *presence);

/* While CUPTI is away: begins a visit if a collector needs one, or one is useful and allowed. */
void visits_consider(struct presence *presence, bool is_late);

/* During a visit: ends it when it is due. `is_wanted`: somebody still collects. */
void visits_tend(struct presence *presence, bool is_wanted);
