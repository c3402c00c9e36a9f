/*
 * Opens whatever a user gives in place of a recording, and turns it into a recording's chunks. That
 * is a recording or a trace of torch.profiler's, plain or gzipped, whatever the file's name is.
 */
#pragma once

#include "collector/recording/writer.h"

/*
 * Reads a file, or standard input for "-", and reports its own errors. The chunks of a file that
 * is cut short lack RECORD_END.
 */
int input_read(const char *path, chunk_sink *sink, void *context);
