/*
 * Matches the ranks' kernels of each collective in a timeline. They all end at about the same
 * moment, which lines up the clocks of a job's files. The shortest is that of the rank that came
 * last, and is all transfer; the others waited for the rest of their time.
 */
#pragma once

#include "collector/profile/profile.h"

/* Fills in the runs of `jobs`, and corrects each process's `offset_ns`. */
void meetings_find(struct profile *profile);
