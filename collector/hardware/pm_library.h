/* The CUPTI with which the counters' helper samples. Only that helper calls any of this. */
#pragma once

#include "collector/hardware/gpu_key.h"
#include "collector/hardware/vendor.h"
#include "common/cupti_pm_abi.h"

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define PM_POINTER(name, parameters) int (*name)(struct parameters *);

struct pm_library {
    CUPTI_PM_FUNCTIONS(PM_POINTER)
    int (*GetResultString)(int result, const char **text);
    char problem[PROBLEM_BYTES]; /* the first; each function that returns false has set it */
    void *handle;
};

/* The head of parameters that end with their struct. */
#define PM_HEAD(parameters) .call.size = sizeof(struct parameters)

/* Calls a function of CUPTI's, and says whether it succeeded. */
#define PM_CALL(pm, name, ...) pm_succeeded(pm, "cupti" #name, (pm)->name(__VA_ARGS__))

bool pm_succeeded(struct pm_library *pm, const char *function, int result);

/* Loads the library at this path, unless it lacks PM sampling. */
bool pm_load(struct pm_library *pm, const char *path);

/*
 * Loads the driver and a CUPTI that suits it, and finds the GPU's number. It makes no context, and
 * so takes none of the GPU's memory for one. `preferred` is the path to try first, or "".
 */
bool pm_open(struct pm_library *pm, const char *preferred, struct gpu_key gpu, size_t *device);
