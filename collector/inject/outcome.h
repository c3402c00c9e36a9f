/* How an injection into one process ended. */
#pragma once

#include "common/base.h"

/* Errors that mean that there was nothing to do. They need no `why`. */
enum {
    HAS_AGENT = -EEXIST,
    HAS_NO_DRIVER = -ENODEV,
    HAS_NOT_STARTED_CUDA = -EAGAIN,
    REFUSED = -EPERM, /* every other failure */
};

struct outcome {
    int64_t error;
    uint64_t held_ns; /* for which the borrowed thread was away from its own work */
    char why[512];    /* may have text from the process */
};
