/*
 * What limits each kernel, from the samples of `record --counters`. Counters cover a whole GPU, so
 * a sample counts only if one kernel ran throughout it, and nothing else ran at all.
 */
#pragma once

#include "collector/profile/notes.h"

/* Why a launch was or was not measured. */
enum launch_fate {
    MEASURED,
    TOO_SHORT,
    OVERLAPPED,
    BESIDE_HIDDEN, /* the filter hides a process that has used the GPU */
    MISMATCHED,    /* the samples show no kernel at that time */
    UNSAMPLED,
    LAUNCH_FATES
};

struct kernel_bound {
    const char *verdict;             /* "compute", "memory", "neither" or "unknown" */
    const char *why_unknown;         /* or NULL */
    double figures[COUNTED_FIGURES]; /* shares of the GPU's peak, or NAN if it is unknown */
    double measured_launches;
    double measured_share; /* of the time of its launches */
};

struct bounds {
    bool is_wanted; /* the recording was made with --counters */
    bool has_samples;
    struct table sums; /* a kernel's name and group to what its launches add up to */
};

/* Adds a note for each kind of problem. */
void bounds_compute(struct bounds *bounds, const struct profile *profile, struct notes *notes);
void bounds_free(struct bounds *bounds);

struct kernel_bound bound_of(const struct bounds *bounds, const struct profile *profile,
                             const struct kernel_row *row);
