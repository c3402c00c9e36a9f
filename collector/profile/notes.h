/* The caveats that every view shows beside an estimate. */
#pragma once

#include "collector/profile/estimate.h"

#define SIMULATED_NOTE "Simulated data: these kernels ran on gputap's simulator, not on a GPU."

#define TURNS_MEANING                                                                              \
    "If they work at once they take turns, and a kernel's time then includes the others' turns."

struct notes {
    VEC_FIELDS(char *);
};

/* `notes` must be all zero. */
void notes_compute(struct notes *notes, const struct estimate *estimate);
void notes_free(struct notes *notes);
