/* Adds samples and launch counts to a profile's sums. */
#pragma once

#include "collector/profile/profile.h"
#include "collector/recording/fields.h"

void measure_sample(struct profile *profile, struct fields *fields);
void measure_tick(struct profile *profile, struct fields *fields);
