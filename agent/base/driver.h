/* The CUDA driver that the program has loaded. The agent is not linked with it. */
#pragma once

#include <stdbool.h>

#include "agent/base/launch.h"
#include "common/driver_abi.h"

#define DRIVER_LIBRARY "libcuda.so.1"

/* A function that this driver lacks only fails, so each may be called. */
struct driver {
#define DECLARE_DRIVER_FUNCTION(name, parameters)                                                  \
    int(*name) parameters; // NOLINT(bugprone-macro-p*)
    DRIVER_FUNCTIONS(DECLARE_DRIVER_FUNCTION)
    bool is_complete; /* it lacks none of those, as from CUDA 12.3 on */
    bool is_simulated;

    DRIVER_GREEN_FUNCTIONS(DECLARE_DRIVER_FUNCTION)
    int (*CtxRecordEvent)(void *context, void *event); /* NULL before CUDA 12.5 */
};

extern struct driver driver;

/* Worker only, once, before any use of `driver`. */
void driver_init(void);

/* The name of what a launch call was given, a function or a kernel; or NULL. Any thread. */
const char *driver_kernel_name(const void *handle);

/* The driver's number for a launch's stream, or 0 if it is not known. On the launching thread. */
uint32_t driver_stream_id(const struct launch *launch);

/* Whether a launch may begin before the kernel ahead of it in its stream has ended. */
static inline bool is_dependent_launch(const struct driver_launch_config *config)
{
    for (unsigned i = 0; config->attributes && i < config->attribute_count; i++)
        if (config->attributes[i].id == DRIVER_ATTRIBUTE_DEPENDENT_LAUNCH)
            return config->attributes[i].value;
    return false;
}
