/* What went wrong, kept so that a collector that comes later hears of it too. */
#pragma once

#include "common/base.h"

/* Logs the problem and keeps it for parcagpu:error. Any thread. */
PRINTF_LIKE(3) void problem_report(int code, const char *component, const char *format, ...);

/*
 * Turns profiling off for good, with one message that gives the cause. Any thread: the launch
 * path goes quiet at once, and the worker turns tracing off where that is safe.
 */
PRINTF_LIKE(2) void fault(int code, const char *format, ...);

/* The cause of the first fault, or "". */
const char *fault_reason(void);

/* Fires parcagpu:error for problems that the present listeners have not had. Worker only. */
void problems_announce(void);
