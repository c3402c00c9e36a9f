/* CUPTI's kinds of record. Each is traced for as long as anyone holds it. Any thread. */
#pragma once

#include <stdbool.h>

/* A bit for each kind. They go on in this order and off in reverse, or records can be lost. */
enum kinds {
    TRACE_KERNELS = 1,
    TRACE_TRANSFERS = 2 | 4 | 8,
    TRACE_STREAMS = 16,
};

/* A hold that fails must still be released. */
int kinds_hold(unsigned set);
void kinds_release(unsigned set);

/* Whether this CUPTI can turn a kind off. If not, each stays on from its first hold. */
bool kinds_can_stop(void);

/* Takes records from CUPTI, finished or not, unless a launch may be writing one. */
void kinds_force_flush(void);
