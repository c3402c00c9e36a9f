/*
 * The collectives that NCCL ran: how large they were, how fast, and how long ranks waited in them.
 */
#pragma once

#include "collector/profile/estimate.h"

/* Collectives of one kind and size in one communicator. Times are means, for one rank's kernel. */
struct collective_row {
    struct collective collective;
    uint32_t ranks; /* that were seen to run it */
    double calls;   /* of all those together */
    double ns;
    double transfer_ns; /* the part after the last rank had come; NAN if that is not known */
};

struct collectives {
    VEC_FIELDS(struct collective_row); /* the one with the most time first */
    struct table indexes;              /* struct collective to a uint32_t, its place among those */
};

void collectives_compute(struct collectives *collectives, const struct estimate *estimate);
void collectives_free(struct collectives *collectives);

/* NULL unless the path's kernel is NCCL's. */
const struct collective_row *collectives_find(const struct collectives *collectives,
                                              const struct profile *profile,
                                              const struct path *path);

/*
 * Bytes a second, as nccl-tests give them: of the buffer, and of a link. Where waiting cannot be
 * told from transfer, they are lower limits. NAN without a size.
 */
double algorithm_bandwidth(const struct collective_row *row);
double bus_bandwidth(const struct profile *profile, const struct collective_row *row);
