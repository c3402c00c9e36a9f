/*
 * A kernel with many sites has some that no sample has timed since a visit. Their later launches
 * are taken to have drifted from their tallies as far as the kernel's other sites have.
 */
#pragma once

#include "collector/profile/stand_ins.h"

/* Extends `tallied` over those launches, and adds the error of doing so to `rows`. */
void drift_extend_tallies(struct stratum_estimate *strata, struct variance *rows,
                          const struct profile *profile);
