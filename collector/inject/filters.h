/* Whether a thread's seccomp filters would kill the process for what loading the agent does. */
#pragma once

#include "collector/inject/borrow.h"

/* Returns 0 or REFUSED. A filter that only fails a call is no obstacle, and none is lifted. */
int filters_check(const struct borrowed *thread);
