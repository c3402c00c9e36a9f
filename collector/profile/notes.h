/* The caveats that every view shows beside an estimate. */
#pragma once

#include "collector/profile/estimate.h"

#define SIMULATED_NOTE "Simulated data: these kernels ran on gputap's simulator, not on a GPU."

struct notes {
    VEC_FIELDS(char *);
};

/* `notes` must be all zero. */
void notes_compute(struct notes *notes, const struct estimate *estimate);
void notes_free(struct notes *notes);
