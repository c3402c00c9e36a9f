/* The records that come before a trace's measurements: its start, process, labels and devices. */
#pragma once

#include "collector/import/catalog.h"
#include "collector/import/trace.h"

void heading_write(const struct trace *trace, struct catalog *catalog);

/*
 * Writes the trace's streams and variants, and returns the recording's number for each of the
 * trace's variants. The caller frees them.
 */
uint32_t *heading_write_variants(const struct trace *trace, struct catalog *catalog);
