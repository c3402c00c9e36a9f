/*
 * A trace shows that a thread called cudaStreamWaitEvent, but not for which stream or event. Unless
 * that is allowed for, a kernel that waits for another stream seems to wait for room on the GPU.
 */
#pragma once

#include "collector/profile/profile.h"

/* Makes operations ready no sooner than any such wait may have let them go. Calls are linked. */
void unnamed_waits_apply(struct profile *profile);
