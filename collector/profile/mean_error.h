/*
 * How far a process's time in kernels may be from its mean over a long run. The estimate's
 * intervals are of the launches that took place, and vanish when all were timed. To tell a slow
 * rank from one that has had some bad steps, those launches must count as a sample themselves.
 */
#pragma once

#include "collector/profile/profile.h"

/* Standard errors, as fractions of the time. */
struct mean_errors {
    double compute, nccl;
};

/* Returns one for each process. The caller frees them. */
struct mean_errors *mean_errors_compute(const struct profile *profile);
