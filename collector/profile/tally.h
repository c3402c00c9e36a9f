/*
 * Uses the exact time of the launches that visits traced. Samples then have to estimate only a
 * site's other launches, and how its time divides among stacks, streams and a graph's kernels.
 */
#pragma once

#include "collector/profile/stand_ins.h"
#include "collector/recording/fields.h"

/* While a recording is read. */
void tally_read(struct profile *profile, struct fields *fields);
void tally_note_sample(struct stratum *stratum, double weight, enum gputap_timing timing,
                       double ns);

/* As much of the site's tally as can be trusted to be among these launches. */
struct tally tally_usable(const struct profile *profile, const struct stratum *stratum,
                          double launches);

/* The site's `time_scale`, once the rest of its estimate is known. */
double tally_scale(const struct stratum *stratum, const struct stratum_estimate *estimate);

/* Whether the cell is all of a tallied site's time, and not a part that only samples can tell. */
bool tally_covers(const struct stratum *stratum, const struct stratum_estimate *estimate,
                  const struct cell *cell);

/* What is left of such a cell's error. `sampled` is what it would be without the tally. */
struct sampling_error tally_error(const struct stratum *stratum,
                                  const struct stratum_estimate *estimate,
                                  struct sampling_error sampled, struct pooled_spread pool);
