/* The CUDA driver that the program has loaded. The agent is not linked with it. */
#pragma once

#include <dlfcn.h>
#include <stddef.h>

/* NULL if the driver has no such function. */
static inline void *driver_function(const char *name)
{
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    return driver ? dlsym(driver, name) : NULL;
}
