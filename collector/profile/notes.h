/* The caveats that every view shows beside an estimate. */
#pragma once

#include "collector/profile/estimate.h"

#define SIMULATED_NOTE "Simulated data: these kernels ran on gputap's simulator, not on a GPU."

void notes_add(struct estimate *estimate);
