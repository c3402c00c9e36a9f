/*
 * When CUPTI traces kernels. Tracing is what costs, so it is on only inside trace windows: a
 * picked launch opens one as it enters the driver and closes it as it returns.
 *
 * Where turning tracing off is unsafe beside other launches (CUPTI before 13.0 Update 1), tracing
 * is continuous while a collector listens, and launches are held back while it is turned off.
 */
#pragma once

#include <stdbool.h>

/* Worker only. */
int tracing_init(void);
int tracing_start(void);
bool tracing_stop(void);           /* false if it has to be called again later */
void tracing_keep_open(bool open); /* one long window, for a collector that wants every launch */

bool tracing_is_continuous(void);

/* Launching threads. Windows may overlap; tracing is on while any is open. */
bool tracing_open_window(void);
void tracing_close_window(void);

/* Launching threads, around every launch, in continuous mode only. */
void tracing_enter(void);
void tracing_leave(void);
