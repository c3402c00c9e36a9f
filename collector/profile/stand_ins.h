/* Sites that were never timed borrow the times of sites like them. */
#pragma once

#include "collector/profile/profile.h"
#include "collector/profile/variance.h"

struct stratum_estimate {
    double own_launches;
    double launches; /* its own if it was timed, and those of untimed sites that it stands in for */

    double untimed;    /* its launches, if it has no sample and none stands in for it */
    double untimed_ns; /* a rough guess at the time of those, which is in no total */

    struct tally tallied;  /* the part of its own launches whose time is known from visits */
    struct tally borrowed; /* the same, of those that it stands in for */

    struct weighted factors; /* turn a sum over its samples into an estimate of the run */
    double time_scale;       /* brings such an estimate of time into line with the tallies */
};

/*
 * A timed site's say about those that were never timed, which are most like those that barely were.
 */
double stand_in_share(const struct sample_set *samples, double launches);

/*
 * Moves launches from `untimed` to the `launches` of their stand-ins, and adds the error of doing
 * so to `rows`. For what is left it sets `untimed_ns`.
 */
void stand_ins_assign(struct stratum_estimate *strata, struct variance *rows,
                      const struct profile *profile);
