/* Writes a settled trace as the records of a timeline, which any command can then read. */
#pragma once

#include "collector/import/trace.h"
#include "collector/recording/writer.h"

/* The counter of kernels whose launch is not in the trace, and which therefore have no stack. */
#define KERNELS_WITHOUT_LAUNCH "kernels_without_launch"

/* Flushes the writer. Unless the trace is whole, RECORD_END is left out. */
void trace_convert(const struct trace *trace, struct writer *writer);
