/* Reads the records of GPU memory. */
#pragma once

#include "collector/profile/profile.h"

void memory_read(struct profile *profile, struct fields *fields);
