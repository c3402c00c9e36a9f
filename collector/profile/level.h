/*
 * A site's level is what its launches take at present. When a program changes, levels jump, and a
 * site's samples may show that late or never. This widens the interval for the launches in between.
 */
#pragma once

#include "collector/profile/stand_ins.h"

/* While a recording is read, after the sample has been added to the stratum's `samples`. */
void level_note_sample(struct profile *profile, uint32_t id, enum gputap_timing timing,
                       int64_t time_ns, double ns);

/* Adds the error of launches that may have run at another level than their samples to `rows`. */
void level_add_errors(const struct stratum_estimate *strata, struct variance *rows,
                      const struct profile *profile);
