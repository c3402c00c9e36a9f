/* The environment variables, read once when the driver initializes the agent. */
#pragma once

#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "agent/base/launch.h"

enum tracing_mode {
    TRACING_AUTO,
    TRACING_WINDOWS,
    TRACING_CONTINUOUS
};

enum memory_mode {
    MEMORY_OFF,
    MEMORY_OF_LARGE_TENSORS, /* and of all that the driver allocates */
    MEMORY_OF_ALL_TENSORS,
};

struct options {
    _Atomic double rate_limit[LAUNCH_KINDS]; /* per second; each thread copies them on first use */
    double budget;                           /* a fraction of run time; infinite when off */
    bool stacks;
    bool always_watches_captures; /* the front is in place from the program's start to its end */
    bool starts_at_load;          /* CUPTI starts with the program, not with the first collector */
    uint64_t start_ns;            /* before it, only an explicit request starts collection */
    enum tracing_mode tracing;
    enum memory_mode memory;
    uint64_t stuck_after_ns; /* 0 when off */
    double visit_leak_mb;    /* that visits may leak in the first day; infinite when off */
    bool visits_regularly;   /* whether or not a visit is needed, */
    uint64_t visit_every_ns; /* this long after the last */
    unsigned connections;    /* the driver's CUDA_DEVICE_MAX_CONNECTIONS, or 0 */
    double pc_rate;          /* pairs of instruction and reason a second; 0 when not asked for */
    unsigned pc_factor, pc_buffer_mb;
    char cupti_path[PATH_MAX];
};

extern struct options options;

/* A bad value is reported once, here and on parcagpu:error, and leaves the default. */
void options_read(char *const *environment);
