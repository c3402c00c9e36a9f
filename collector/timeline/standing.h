/* Measures in timelines how long GPUs stood in collectives, with nothing else to run. */
#pragma once

#include "collector/timeline/ranks.h"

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

/* Returns one list for each process. */
struct stands *stands_find(const struct profile *profile, const struct concurrencies *gpus);
void stands_free(struct stands *all, size_t count);

/* Fills in `standing`, from the time in which all ranks were traced. */
void standing_compute(struct ranks *ranks, const struct profile *profile, const struct stands *all);
