/* What changed between two estimates by more than sampling can explain. */
#pragma once

#include "collector/profile/estimate.h"

enum measure {
    BY_TOTAL, /* GPU time over the run: for two runs of the same work */
    BY_MEAN,  /* GPU time of one launch: for two stretches of a service */
    BY_STEP,  /* the time of a step, and each kernel's GPU time in it: for two loops */
};

/* One of the two recordings. */
struct side {
    const struct estimate *estimate;
    struct interval step_ns; /* the mean step of its busiest process; 0 if that has no loop */
    double steps;
};

struct change {
    const char *name;
    const struct kernel_row *before, *after; /* NULL where the kernel did not run */
    struct interval from, to;
    double impact_ns;    /* on the whole; by mean, as if launched as often as before */
    bool is_significant; /* the intervals do not meet */
};

struct changes {
    VEC_FIELDS(struct change);
};

struct comparison {
    enum measure measure;
    struct change overall;
    struct changes changes, unchanged; /* significant or not; largest impact first */
    struct changes not_comparable;

    /* The largest share, of either side's launches or GPU time, in kernels that the other lacks. */
    double unshared;
};

/* By mean, kernels that only one side has are left out. Too many of those leave no verdict. */
bool comparison_has_verdict(const struct comparison *comparison);

void compare(struct comparison *comparison, const struct side sides[static 2],
             enum measure measure);
void comparison_free(struct comparison *comparison);

/* Of the mean step alone. Both sides must have one. */
struct change compare_steps(const struct side sides[static 2]);

/* Infinite for something new. */
double change_percent(const struct change *change);

/* Whether the whole, or a kernel that is at least 1% of it, got slower by over `percent`. */
bool comparison_exceeds(const struct comparison *comparison, double percent);
