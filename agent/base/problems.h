/* What went wrong, kept so that a collector that comes later hears of it too. */
#pragma once

#include <stdatomic.h>

#include "common/base.h"

enum {
    MAX_PROBLEMS = 16
};

/* Parca's collector reads 256 bytes of the message and 64 of the component. */
struct problem {
    atomic_bool ready;
    int code;
    char message[400];
    char component[64];
};

/* Logs the problem and keeps it for parcagpu:error. Any thread. */
PRINTF_LIKE(3) void problem_report(int code, const char *component, const char *format, ...);

/*
 * Turns profiling off for good, with one message that gives the cause. Any thread: the launch
 * path goes quiet at once, and the worker turns tracing off where that is safe.
 */
PRINTF_LIKE(2) void fault(int code, const char *format, ...);

/* The cause of the first fault, or "". */
const char *fault_reason(void);

/* NULL if there is no problem with this index, which is below MAX_PROBLEMS. */
const struct problem *problem_at(unsigned index);
