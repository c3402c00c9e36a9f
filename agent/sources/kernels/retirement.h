/* When a thread's site table is full, sites that are no longer launched make room. Worker only. */
#pragma once

#include "agent/sources/kernels/state.h"

/* Call it after the counts have been sent, without the correlation lock. */
void retirement_tend(struct kernels *kernels);
