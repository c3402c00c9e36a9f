/* A process's steps since its agent last changed their anchor. */
#pragma once

#include <stdint.h>

/* Times are since the recording started. */
struct step_run {
    uint64_t steps, from_ns, to_ns;
    uint64_t steady_from_ns; /* the end of its last long pause, or else `from_ns` */
};
