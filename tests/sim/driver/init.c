/* How the simulated driver starts, and how it ends a program. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/sim/driver/gpu.h"

/* A tool can look for this, and label everything as simulated. */
const int simulatedDriver = 1;

struct sim_hooks sim_hooks;

uint64_t sim_setting(const char *name, uint64_t fallback)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 0) : fallback;
}

void harm(const char *cause)
{
    fprintf(stderr, "simulated GPU: the program crashes because %s\n", cause);
    abort();
}

/* Unless told otherwise, the agent should find the simulated CUPTI, which lies beside this. */
static void offer_simulated_cupti(void)
{
    char directory[PATH_MAX];
    Dl_info self;

    if (!dladdr(&sim_hooks, &self) || !realpath(self.dli_fname, directory))
        return;
    *strrchr(directory, '/') = '\0';
    setenv("GPUTAP_CUPTI_PATH", directory, 0);
}

static void inject(void)
{
    const char *path = getenv("CUDA_INJECTION64_PATH");

    if (!path || !*path)
        return;
    void *library = dlopen(path, RTLD_NOW);
    int (*initialize)(void) = library ? dlsym(library, "InitializeInjection") : NULL;
    if (!initialize)
        fprintf(stderr, "simulated driver: CUDA_INJECTION64_PATH: %s\n", dlerror());
    else if (initialize() != 1)
        fprintf(stderr, "simulated driver: InitializeInjection failed\n");
}

int do_cuInit(unsigned flags)
{
    static atomic_bool has_begun;

    if (flags)
        return SIM_E_INVALID_VALUE;
    if (atomic_exchange(&has_begun, true))
        return SIM_OK;
    offer_simulated_cupti();
    calls_start();
    inject();
    sim_hooks.is_initialized = true;
    return SIM_OK;
}

int do_cuDriverGetVersion(int *version)
{
    *version = SIM_DRIVER_VERSION;
    return SIM_OK;
}

/* These two only mark moments, for a tool that watches the driver's calls. */
int do_cuProfilerStart(void)
{
    return SIM_OK;
}

int do_cuProfilerStop(void)
{
    return SIM_OK;
}
