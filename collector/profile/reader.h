/* Reads a recording's records into a profile. measure.c reads those that are measurements. */
#pragma once

#include "collector/profile/profile.h"

/* Reads a file, or standard input for "-". Reports its own errors. */
int profile_load(struct profile *profile, const char *path);

/* A chunk_sink, whose context is the profile. */
int profile_feed(void *context, const uint8_t *chunk, size_t size);

/* After the last chunk. profile_load calls it. */
void profile_finish(struct profile *profile);
