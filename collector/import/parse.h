/* Streams a trace's JSON through yajl, and hands each event to the trace as it ends. */
#pragma once

#include "collector/import/trace.h"

/*
 * Reports its own errors, under `name`. A trace that is cut short or damaged is no error: it has
 * the events before that place, and `is_whole` is not set.
 */
int trace_parse(struct trace *trace, FILE *input, const char *name);
