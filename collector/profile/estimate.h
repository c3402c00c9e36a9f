/* A profile's answers: kernels, graphs and call paths, each as an estimate of the whole run. */
#pragma once

#include "collector/profile/occupancy.h"
#include "collector/profile/paths.h"
#include "collector/profile/pc_profile.h"

/* The truth is within `margin` of `value`, 95 times in 100. */
struct interval {
    double value, margin;
};

enum {
    MAX_PLACES_LISTED = 64
};

struct kernel_row {
    const char *name;
    uint32_t process; /* in a profile by process */
    uint32_t group;   /* in a split one */
    double eager_launches, graph_launches;
    double untimed_launches; /* among the eager ones; they add nothing to `gpu_ns` */
    bool is_count_estimated; /* it is in graphs, and not every launch of those was looked into */
    bool is_timed;           /* by samples or, if it has none, by a tally */
    uint64_t samples;
    struct interval gpu_ns, mean_ns;
    double timing_ns[TIMINGS]; /* the parts of `gpu_ns` */
    uint64_t p50_ns, p99_ns;
    const struct variant_fields *variant; /* the one with the most time, or NULL if never picked */
    struct occupancy occupancy;           /* of that variant */
    struct ids devices, streams;
};

struct graph_part {
    const char *name;
    double nodes; /* in one launch */
    struct interval gpu_ns;
};

struct graph_row {
    uint32_t process, graph_id;
    double launches, nodes;
    uint64_t samples;
    bool is_left_out; /* of the times: it has no samples, and no other graph stands in for it */
    struct interval gpu_ns;
    VEC(struct graph_part) kernels;
};

/* Lists are sorted by GPU time, largest first. It points into the profile, which must stay. */
struct estimate {
    const struct profile *profile;
    struct interval gpu_ns;
    double timing_ns[TIMINGS]; /* the parts of `gpu_ns` */
    double *untimed_ns;        /* for each process, a rough guess at the time that `gpu_ns` lacks */
    bool is_at_least;          /* `gpu_ns` may lack a part that matters */
    bool is_rough;             /* its samples are too few for how much they vary */
    bool has_rough_end;        /* an abrupt end's untimed launches could be much of it */
    double launches;
    uint64_t samples;
    double whole_ns; /* what shares are of: `gpu_ns` without --kernel. report_compute sets it. */
    VEC(struct kernel_row) kernels;
    VEC(struct graph_row) graphs;
    struct paths paths;
    struct pc_profiles pc_profiles;
};

void estimate_compute(struct estimate *estimate, const struct profile *profile);
void estimate_free(struct estimate *estimate);

static inline double row_launches(const struct kernel_row *row)
{
    return row->eager_launches + row->graph_launches;
}

static inline double interval_low(struct interval interval)
{
    return MAX(interval.value - interval.margin, 0);
}

static inline double interval_high(struct interval interval)
{
    return interval.value + interval.margin;
}

static inline double percent_of(double part, double whole)
{
    return whole > 0 ? 100 * part / whole : 0;
}
