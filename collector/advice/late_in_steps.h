/* Finds late ranks in timelines, by comparing the ranks step by step. */
#pragma once

#include "collector/advice/indicator.h"

void find_late_in_steps(struct judging *judging);

/* The steps in which the rank at this place came last. */
size_t steps_last_in(const struct ranks *ranks, size_t place);

/* What the steps would save if the late ranks came no later than the last of the others. */
double gain_in_steps(const struct judging *judging);
