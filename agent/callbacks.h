/*
 * CUPTI's callbacks, and where each goes. Worker only.
 *
 * None is ever turned off again. A thread that is inside a launch at that moment misses its exit
 * callback, and CUPTI then gives all its later launches one correlation id, or crashes.
 */
#pragma once

#include "common/cupti_abi.h"

int callbacks_subscribe(void);

/*
 * Every launch, from the runtime too, passes through a driver callback, so those are all that
 * counting and timing need. The runtime's cost more, and serve Parca's contract, which reports a
 * launch at the exit of its outermost call. Enable the driver's first; repeating does nothing.
 */
int callbacks_enable(enum cupti_domain domain);

/* The driver's other calls that a timeline shows: copies, waits, events and allocations. */
int callbacks_enable_host_calls(void);
