/* Reads a timeline's records into a profile. */
#pragma once

#include "collector/profile/profile.h"
#include "collector/recording/fields.h"

void timeline_read(struct profile *profile, enum record_type type, struct fields *fields);

/* Since the recording started. */
int64_t timeline_time(const struct profile *profile, uint64_t unix_ns);
