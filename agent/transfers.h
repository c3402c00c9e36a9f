/*
 * The tracing of copies and memsets. Switching it under a thread that is in such a call can crash
 * CUPTI, or leave a record that never ends, so that is done seldom, and behind the gate.
 */
#pragma once

#include <stdbool.h>

/* Worker only. -EAGAIN if no moment came without such a call. */
int transfers_trace(bool on);
bool transfers_are_traced(void);
