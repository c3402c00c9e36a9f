/* Reads the records of pauses. */
#pragma once

#include "collector/profile/profile.h"

void pauses_read(struct profile *profile, struct fields *fields);
