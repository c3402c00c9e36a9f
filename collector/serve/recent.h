/*
 * The latest part of a profile that keeps growing: the launches counted since the last update, and
 * timings in which each update gives the earlier ones less weight.
 */
#pragma once

#include "collector/profile/weights.h"
#include "collector/serve/series.h"

struct recent_stratum {
    struct stratum seen; /* the profile's, at the last update */
    double weight;
    double kept;    /* of its timings, at this update */
    double waiting; /* launches that the caller has put back for the next update */
    uint64_t waiting_since_ns;
};

struct recent_leaf {
    struct usage seen, weighted;
};

/* Each vector has an entry for every one of the profile's, after an update. */
struct recent {
    VEC(struct process_counts) counts_seen;
    VEC(struct recent_stratum) strata;
    VEC(struct recent_leaf) leaves;
};

/* A leaf's new usage is its `weighted` times its stratum's linear factor. Free `weights`. */
void recent_update(struct recent *recent, const struct profile *profile, struct weights *weights);
void recent_free(struct recent *recent);
