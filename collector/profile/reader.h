/* Reads a recording's records into a profile. measure.c reads those that are measurements. */
#pragma once

#include "collector/profile/profile.h"

/* A chunk_sink, whose context is the profile. */
int profile_feed(void *context, const uint8_t *chunk, size_t size);

/* After the last chunk of the last file. */
void profile_finish(struct profile *profile);
