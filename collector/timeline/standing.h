/* Measures in timelines how long GPUs stood in collectives, with nothing else to run. */
#pragma once

#include "collector/timeline/utilization.h"

/* One stretch of that. */
struct stand {
    int64_t met_ns; /* when its collective ended, on the job's clock; the same for all ranks */
    double ns, waiting_ns; /* the second is NAN unless every rank was seen in that collective */
    bool is_on_host;
};

struct stands {
    VEC_FIELDS(struct stand);
    struct span extent; /* of the process's work, on the job's clock */
    double gpus;        /* for several, times are their mean */
};

/* How long each rank stood in collectives in each step that had any. */
struct standing {
    size_t steps;
    double *ns;        /* a row of ranks for each step */
    double covered_ns; /* the time that those steps took */
};

/* Returns one list for each process. */
struct stands *stands_find(const struct profile *profile, const struct concurrencies *gpus);
void stands_free(struct stands *all, size_t count);

/* It covers the time in which all of these ranks were traced. The caller frees its `ns`. */
struct standing standing_of(const struct profile *profile, const struct stands *all,
                            const struct utilization *const *ranks, size_t count);
