/* Sorts a profile's processes into jobs. */
#pragma once

#include "collector/profile/profile.h"

/* Fills in `jobs`, but for its runs. A process that has launched nothing is in none. */
void jobs_find(struct profile *profile);
