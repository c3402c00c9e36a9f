#include "agent/base/driver.h"

#include <dlfcn.h>
#include <string.h>

#include "agent/base/memory.h"
#include "common/base.h"

enum {
    NOT_SUPPORTED = 801
};

struct driver driver;

static int missing_function(void)
{
    return NOT_SUPPORTED;
}

void driver_init(void)
{
    static const struct {
        const char *name;
        size_t offset;
    } functions[] = {
#define FUNCTION(name, parameters) {"cu" #name, offsetof(struct driver, name)},
        DRIVER_FUNCTIONS(FUNCTION) DRIVER_GREEN_FUNCTIONS(FUNCTION)};
    void *library = dlopen(DRIVER_LIBRARY, RTLD_LAZY | RTLD_NOLOAD);

    driver.is_complete = true;
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        void *function = library ? dlsym(library, functions[i].name) : NULL;

        driver.is_complete &=
            function || functions[i].offset > offsetof(struct driver, is_complete);
        function = function ?: (void *)missing_function;
        memcpy((char *)&driver + functions[i].offset, &function, sizeof function);
    }
    driver.CtxRecordEvent = library ? dlsym(library, "cuCtxRecordEvent") : NULL;
    driver.is_simulated = library && dlsym(library, "simulatedDriver");
    dlerror(); /* or the program might take our failed look-ups for its own */
}

/* The driver refuses a handle of the other kind, and any readable rubbish, but reads it first. */
const char *driver_kernel_name(const void *handle)
{
    const char *name = NULL;
    char first_byte;

    if (!handle || (!peek(&first_byte, handle, 1) && peek_works()))
        return NULL;
    return !driver.KernelGetName(&name, handle) || !driver.FuncGetName(&name, handle) ? name : NULL;
}

uint32_t driver_stream_id(const struct launch *launch)
{
    __u64 id = 0;

    return launch->handle && !driver.StreamGetId(launch->stream, &id) ? (uint32_t)id : 0;
}
