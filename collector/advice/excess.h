/* Finds where a late rank's extra time goes, by setting it against the ranks that are on time. */
#pragma once

#include "collector/advice/lateness.h"

enum excess_cause {
    EXCESS_HOST,   /* its GPU is idle for longer */
    EXCESS_KERNEL, /* one kernel has most of it */
    EXCESS_GPU,    /* its kernels all take longer */
    EXCESS_WORK,   /* it launches more of them */
    EXCESS_COPIES,
    EXCESS_CAUSES
};

extern const char *const excess_names[EXCESS_CAUSES];

struct excess {
    enum excess_cause cause;
    struct culprit culprit;
    double share;         /* of the time, by which the cause takes longer than on the other ranks */
    double culprit_share; /* the part of that at the culprit */
    double ratio;         /* of the kernel's, or all kernels', time to the other ranks'; or 0 */
    double launches_ratio; /* likewise */
    bool is_before_call;   /* the culprit is only the call that follows the slow host code */
};

struct excess excess_find(const struct estimate *estimate, const struct concurrencies *gpus,
                          const struct ranks *ranks, const struct lateness *lateness);
