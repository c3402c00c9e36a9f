/* The slices for page/timeline.js, which gives their layout. */
#pragma once

#include <stdio.h>

#include "collector/profile/profile.h"

/* Writes one JSON object. */
void put_timeline_json(FILE *out, const struct profile *profile, bool full_names);
