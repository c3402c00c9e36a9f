#include "collector/hardware/pm_library.h"

#include "collector/util/imports.h"
#include "collector/util/prefix.h"
#include "collector/util/vec.h"
#include "common/cupti_abi.h"
#include "common/cupti_find.h"

#define DRIVER "libcuda.so.1"
#define IMPORT(name, parameters) {"cupti" #name, (void *)&pm->name},

enum {
    NEWEST_MAJOR = 13
};

bool pm_succeeded(struct pm_library *pm, const char *function, int result)
{
    const char *text = "an unknown error";

    if (!result)
        return true;
    if (result == CUPTI_E_PRIVILEGES)
        return set_problem(pm->problem, "this user may not read the GPU's performance counters; "
                                        "`gputap doctor` has the cure");
    pm->GetResultString(result, &text);
    return set_problem(pm->problem,
                       "%s gave %s; another profiler or DCGM may have the counters, or this GPU "
                       "may not give them",
                       function, text);
}

/* CUPTI asks the loader for these by name, which would not find those of a wheel. */
static void load_companions(const struct pm_library *pm)
{
    static const char *const names[] = {"libnvperf_host.so", "libnvperf_target.so"};
    Dl_info cupti;

    if (!dladdr((void *)pm->GetResultString, &cupti))
        return;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        char *path = format_text("%.*s%s", (int)(basename(cupti.dli_fname) - cupti.dli_fname),
                                 cupti.dli_fname, names[i]);
        dlopen(path, RTLD_NOW);
        free(path);
    }
}

bool pm_load(struct pm_library *pm, const char *path)
{
    const struct import imports[] = {CUPTI_PM_FUNCTIONS(IMPORT) IMPORT(GetResultString, )};

    pm->handle = dlopen(path, RTLD_NOW);
    if (!pm->handle)
        return false;
    if (imports_fill(pm->handle, imports, COUNT_OF(imports))) {
        dlclose(pm->handle);
        return false;
    }
    load_companions(pm);
    return true;
}

static bool try_path(const char *path, void *pm)
{
    return pm_load(pm, path);
}

/* A CUPTI of a later major version than the driver's cannot work. */
static int newest_major(void)
{
    void *driver = dlopen(DRIVER, RTLD_NOW);
    int (*get_version)(int *) = driver ? dlsym(driver, "cuDriverGetVersion") : NULL;
    int version = 0;

    return get_version && !get_version(&version) ? MIN(version / 1000, NEWEST_MAJOR) : NEWEST_MAJOR;
}

static bool find_cupti(struct pm_library *pm, const char *preferred, bool is_simulated)
{
    const char *wanted = secure_getenv("GPUTAP_CUPTI_PATH");
    int major = is_simulated ? NEWEST_MAJOR : newest_major(); /* that has a driver of its own */

    if (wanted)
        return cupti_find_at(wanted, major, try_path, pm) ||
               set_problem(pm->problem, "GPUTAP_CUPTI_PATH=%s has no CUPTI 12.6 or later", wanted);
    return (*preferred && pm_load(pm, preferred)) || cupti_find(major, try_path, pm) ||
           set_problem(pm->problem, "gputap itself found no CUPTI 12.6 or later; give it one in "
                                    "GPUTAP_CUPTI_PATH");
}

static bool find_device(struct pm_library *pm, struct gpu_key gpu, size_t *device)
{
    int (*initialize)(unsigned flags), (*get_uuid)(unsigned char *uuid, int device);
    const struct import imports[] = {{"cuInit", (void *)&initialize},
                                     {"cuDeviceGetUuid_v2", (void *)&get_uuid}};
    void *driver = dlopen(DRIVER, RTLD_NOW);
    struct gputap_device each = {0};

    if (!driver || imports_fill(driver, imports, COUNT_OF(imports)))
        return set_problem(pm->problem, "gputap cannot load " DRIVER);

    /* With every GPU visible and in this order, CUDA numbers them as the hardware does. */
    setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID", 1);

    int error = initialize(0);
    if (error)
        return set_problem(pm->problem, "cuInit gave error %d", error);
    for (*device = 0; !get_uuid(each.uuid, (int)*device); ++*device)
        if (strcmp(gpu_key_of(&each, false).uuid, gpu.uuid) == 0)
            return true;
    return set_problem(pm->problem, "gputap cannot see %s", gpu.uuid);
}

bool pm_open(struct pm_library *pm, const char *preferred, struct gpu_key gpu, size_t *device)
{
    if (has_prefix(gpu.uuid, "MIG"))
        return set_problem(pm->problem, "gputap cannot sample a MIG instance");
    return find_cupti(pm, preferred, gpu.is_simulated) &&
           vendor_suits("CUPTI", dlsym(pm->handle, "simulatedCupti"), gpu.is_simulated,
                        pm->problem) &&
           find_device(pm, gpu, device);
}
