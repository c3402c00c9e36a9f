/*
 * When CUPTI traces. Tracing is what costs, so it is on only inside trace windows: a picked launch
 * opens one as it enters the driver and closes it as it returns.
 *
 * Before CUPTI 13.0 Update 1, turning tracing off can hang the program or fail its next graph
 * launch. There, tracing is continuous from the first collector on.
 */
#pragma once

#include <stdbool.h>

#include "agent/options.h"

/* Worker only. The first needs only CUPTI's version, and raises a fault if no mode is safe. */
int tracing_choose_mode(bool is_late);
int tracing_start(void);
void tracing_stop(void);
void tracing_keep_open(bool open);   /* one long window, for a collector that wants every launch */
int tracing_set_everything(bool on); /* one with every kind of record, for a timeline */

bool tracing_is_continuous(void);

/* Launching threads. Windows may overlap; tracing is on while any is open. */
bool tracing_open_window(enum launch_kind kind);
void tracing_close_window(enum launch_kind kind);
