/* Works out what the entries of a timeline have to do with each other. */
#pragma once

#include "collector/profile/profile.h"

/* After the last record: sorts, joins calls with operations, and adds the kernels to the sums. */
void timeline_link(struct profile *profile);
