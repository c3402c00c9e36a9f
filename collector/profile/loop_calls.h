/* Finds the steps in a timeline's calls, where it is too short or too old to have the agent's. */
#pragma once

#include "collector/profile/profile.h"

void loop_find_in_calls(struct profile *profile);
