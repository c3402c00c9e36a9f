/* Cuts a timeline down to the stretch that was asked for: some steps, or a profiler's start to its
 * stop. */
#pragma once

#include "collector/profile/profile.h"

/* Before the timeline is linked. Launches are counted anew, from the calls that remain. */
void window_apply(struct profile *profile);
