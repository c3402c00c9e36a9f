#include "agent/cupti/library.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/base/driver.h"
#include "agent/base/log.h"
#include "agent/base/options.h"
#include "agent/cupti/api.h"
#include "common/cupti_find.h"

struct loaded_copies {
    unsigned count;
    char paths[2][PATH_MAX];
};

static int note_copy(struct dl_phdr_info *object, size_t size, void *context)
{
    struct loaded_copies *copies = context;
    const char *file = basename(object->dlpi_name);

    (void)size;
    /* Some wheels rename the library, as in libcupti-1a2b3c4d.so.12. */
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
    int version = 0;

    driver.DriverGetVersion(&version);
    return version && version < 13000 ? 12 : 13;
}

static void *find_library(char *why, size_t size)
{
    struct loaded_copies copies = {0};
    int major = newest_usable_major();
    void *library = NULL;

    dl_iterate_phdr(note_copy, &copies);
    if (copies.count > 1) {
        snprintf(why, size,
                 "the program has loaded two copies of CUPTI, %.140s and %.140s; make it "
                 "use one",
                 copies.paths[0], copies.paths[1]);
    } else if (copies.count) {
        if (!open_library(copies.paths[0], &library))
            snprintf(why, size, "cannot use the program's CUPTI: %.200s", dlerror());
    } else if (*options.cupti_path) {
        if (!cupti_find_at(options.cupti_path, major, open_library, &library))
            snprintf(why, size,
                     "GPUTAP_CUPTI_PATH=%.120s: %.140s; set it to libcupti.so or its "
                     "directory",
                     options.cupti_path, dlerror());
    } else if (!cupti_find(major, open_library, &library)) {
        snprintf(why, size, "libcupti.so was not found; " CUPTI_CURE);
    }
    return library;
}

static int resolve(struct cupti_library *cupti, void *library, char *why, size_t size)
{
    static const struct {
        const char *name;
        size_t offset;
    } functions[] = {
#define FUNCTION(name, parameters) {"cupti" #name, offsetof(struct cupti_library, name)},
        CUPTI_FUNCTIONS(FUNCTION) CUPTI_PC_FUNCTIONS(FUNCTION)};

    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        void *function = dlsym(library, functions[i].name);
        if (!function) {
            snprintf(why, size, "this CUPTI has no %s; " CUPTI_CURE, functions[i].name);
            return -ENOSYS;
        }
        memcpy((char *)cupti + functions[i].offset, &function, sizeof function);
    }
    cupti->GetGraphExecId = dlsym(library, "cuptiGetGraphExecId");
    return 0;
}

static int check_version(struct cupti_library *cupti, char *why, size_t size)
{
    char name[32];
    int result = cupti->GetVersion(&cupti->version);

    if (result) {
        cupti_explain(cupti, result, "cuptiGetVersion", why, size);
        return -EIO;
    }
    cupti->version = cupti_true_version(cupti->handle, cupti->version);
    cupti_version_name(cupti->version, name);
    if (has_quirk(cupti, QUIRK_UNSUPPORTED)) {
        snprintf(why, size, "CUPTI %s is not supported, only 12 and 13; " CUPTI_CURE, name);
        return -ENOTSUP;
    }
    log_debug("CUPTI %s%s", name, driver.is_simulated ? " (simulated)" : "");
    return 0;
}

int cupti_load(const struct cupti_library **loaded, char *why, size_t size)
{
    struct cupti_library *cupti = calloc(1, sizeof *cupti);

    *loaded = cupti;
    if (!cupti) {
        snprintf(why, size, "out of memory for CUPTI's functions");
        return -ENOMEM;
    }

    void *library = cupti->handle = find_library(why, size);
    int error = library ? resolve(cupti, library, why, size) : -ENOENT;
    error = error ?: check_version(cupti, why, size);
    dlerror(); /* or the program might take our failed look-ups for its own */
    return error;
}

uint32_t cupti_version(const struct cupti_library *cupti)
{
    return cupti ? cupti->version : 0;
}

void *cupti_handle(const struct cupti_library *cupti)
{
    return cupti->handle;
}

bool cupti_can_visit(const struct cupti_library *cupti)
{
    return !has_quirk(cupti, QUIRK_CANNOT_VISIT);
}

bool cupti_can_stop_tracing(const struct cupti_library *cupti)
{
    return !has_quirk(cupti, QUIRK_CANNOT_STOP_TRACING);
}
