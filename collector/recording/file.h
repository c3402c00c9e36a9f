/* A recording on disk: a header, then chunks that are compressed and checked one by one. */
#pragma once

#include <stdio.h>

#include "collector/recording/writer.h"

struct recording_file {
    const char *path;
    char *moved_to; /* where an earlier file of that name went */
    int fd;
    struct bytes packed;
    bool skips_compression; /* while it is set, chunks are not compressed */
};

/* These three report their own errors. A file that is in the way is kept as PATH.old. */
int recording_create(struct recording_file *file, const char *path);
int recording_append(void *context, const uint8_t *chunk, size_t size); /* a chunk_sink */
int recording_close(struct recording_file *file);

/* Empties the recording, for another to be written. Reports its own error. */
int recording_rewind(struct recording_file *file);

/* Removes a recording that came to nothing, and puts the earlier file back. */
void recording_abandon(struct recording_file *file);

/*
 * Gives each whole chunk to `sink`, and stops quietly at the first that is cut or damaged. It is
 * an error, reported under `name`, if the input is no recording or is of a later version.
 */
int recording_read(FILE *input, const char *name, chunk_sink *sink, void *context);
