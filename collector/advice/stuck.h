/* The finding `stuck`: for one GPU, or for the ranks that wait for one that has not joined them. */
#pragma once

#include "collector/advice/findings.h"

/* The pauses that views show in full. They point into the profile. */
struct shown_pauses {
    VEC_FIELDS(const struct pause *);
};

void stuck_find(struct findings *findings, struct shown_pauses *shown,
                const struct estimate *estimate);
