/*
 * When CUPTI traces. Tracing is what costs, so it is on only inside trace windows: a picked launch
 * opens one as it enters the driver and closes it as it returns.
 *
 * Before CUPTI 13.0 Update 1, turning tracing off can hang the program or fail its next graph
 * launch. There, tracing is continuous from the first collector on.
 */
#pragma once

#include <stdbool.h>

/* Why the worker keeps a window open for long. */
enum long_window {
    FOR_CONTINUITY,
    FOR_ALL_LAUNCHES,
    FOR_TIMELINE,
    FOR_PC_SAMPLING,
    LONG_WINDOWS
};

/* Worker only. The first needs only CUPTI's version, and raises a fault if no mode is safe. */
int tracing_choose_mode(bool is_late);
int tracing_start(void);
void tracing_stop(void);
int tracing_keep_open(enum long_window reason, bool open); /* -EAGAIN: try at the next tick */
void tracing_tidy(void);                                   /* at each tick */

/* Takes records from CUPTI, finished or not, if that is safe at present. */
void tracing_force_flush(void);

bool tracing_is_continuous(void);
bool tracing_has_long_window(void);

/* Launching threads. Windows may overlap. Close one only if it opened. */
bool tracing_open_window(void);
void tracing_close_window(void);
