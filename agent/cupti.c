#include "agent/cupti.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

#include "agent/driver.h"
#include "agent/log.h"
#include "agent/options.h"
#include "agent/problems.h"
#include "common/cupti_find.h"
#include "common/cupti_quirks.h"

#define CURE                                                                                       \
    "install the CUPTI that goes with the driver (the CUDA toolkit has it, and so has pip's "      \
    "nvidia-cuda-cupti) and set GPUTAP_CUPTI_PATH to it"

struct cupti cupti;

struct loaded_copies {
    unsigned count;
    char paths[2][PATH_MAX];
};

static int note_copy(struct dl_phdr_info *object, size_t size, void *context)
{
    struct loaded_copies *copies = context;
    const char *slash = strrchr(object->dlpi_name, '/');
    const char *file = slash ? slash + 1 : object->dlpi_name;

    (void)size;
    /* Some wheels rename it, as in libcupti-1a2b3c4d.so.12. */
    if (strncmp(file, "libcupti.so", 11) == 0 || strncmp(file, "libcupti-", 9) == 0)
        snprintf(copies->paths[copies->count++], PATH_MAX, "%s", object->dlpi_name);
    return copies->count == COUNT_OF(copies->paths);
}

static bool open_library(const char *path, void *context)
{
    void **library = context;

    *library = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (*library)
        log_debug("using %s", path);
    return *library;
}

/* A CUPTI of a later major version than the driver's cannot work. */
static int newest_usable_major(void)
{
    int (*get_version)(int *) = driver_function("cuDriverGetVersion");
    int version = 0;

    if (get_version)
        get_version(&version);
    return version && version < 13000 ? 12 : 13;
}

static void *find_library(void)
{
    struct loaded_copies copies = {0};
    int major = newest_usable_major();
    void *library = NULL;

    dl_iterate_phdr(note_copy, &copies);
    if (copies.count > 1) {
        fault(EEXIST,
              "the program has loaded two copies of CUPTI, %.140s and %.140s; make it "
              "use one",
              copies.paths[0], copies.paths[1]);
    } else if (copies.count) {
        if (!open_library(copies.paths[0], &library))
            fault(ENOENT, "cannot use the program's CUPTI: %.200s", dlerror());
    } else if (*options.cupti_path) {
        if (!cupti_find_at(options.cupti_path, major, open_library, &library))
            fault(ENOENT,
                  "GPUTAP_CUPTI_PATH=%.120s: %.140s; set it to libcupti.so or its "
                  "directory",
                  options.cupti_path, dlerror());
    } else if (!cupti_find(major, open_library, &library)) {
        fault(ENOENT, "libcupti.so was not found; " CURE);
    }
    return library;
}

static int resolve(void *library)
{
    static const struct {
        const char *name;
        size_t offset;
    } functions[] = {
#define FUNCTION(name, parameters) {"cupti" #name, offsetof(struct cupti, name)},
        CUPTI_FUNCTIONS(FUNCTION) CUPTI_PC_FUNCTIONS(FUNCTION)};

    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        void *function = dlsym(library, functions[i].name);
        if (!function) {
            fault(ENOSYS, "this CUPTI has no %s; " CURE, functions[i].name);
            return -ENOSYS;
        }
        memcpy((char *)&cupti + functions[i].offset, &function, sizeof function);
    }
    cupti.GetGraphExecId = dlsym(library, "cuptiGetGraphExecId");
    cupti.simulated = dlsym(library, "simulatedCupti");
    return 0;
}

int cupti_load(void)
{
    void *library = find_library();
    int error = library ? resolve(library) : -ENOENT;
    char name[32];

    dlerror(); /* or the program might take our failed look-ups for its own */
    if (error || CUPTI_CALL(GetVersion, &cupti.version))
        return -ENOENT;
    cupti_version_name(cupti.version, name);
    if (cupti.version < CUPTI_VERSION_12_0 || cupti.version >= CUPTI_VERSION_14_0) {
        fault(ENOTSUP, "CUPTI %s is not supported, only 12 and 13; " CURE, name);
        return -ENOTSUP;
    }
    log_debug("CUPTI %s%s", name, cupti.simulated ? " (simulated)" : "");
    return 0;
}

static const char *advice_for(int result)
{
    switch (result) {
    case CUPTI_E_ALREADY_SUBSCRIBED:
        return "another tool, such as torch.profiler or Nsight, holds CUPTI; run without it to "
               "use gputap";
    case CUPTI_E_NOT_COMPATIBLE:
    case CUPTI_E_NOT_INITIALIZED:
        return "this CUPTI does not work with this driver; " CURE;
    case CUPTI_E_PRIVILEGES:
        return "the driver denies profiling; load the nvidia module with "
               "NVreg_RestrictProfilingToAdminUsers=0, or run with CAP_SYS_ADMIN";
    default:
        return "the program goes on without profiling; restart it to profile again";
    }
}

int cupti_check(int result, const char *function)
{
    const char *text = NULL;

    if (result == CUPTI_OK)
        return 0;
    if (cupti.GetResultString(result, &text) != CUPTI_OK || !text)
        text = "error";
    fault(result, "%s failed with %.60s (%d): %s", function, text, result, advice_for(result));
    return -EIO;
}
