/* Finds late ranks from their means and the errors of those, which is all that samples give. */
#pragma once

#include "collector/advice/indicator.h"

/* A rank that waits less than the others, though maybe by chance. `by` is 0 if there is none. */
struct suspect {
    uint32_t place;
    double by;
};

struct suspect find_late_in_samples(struct judging *judging);
