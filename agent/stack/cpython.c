#include "agent/stack/cpython.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "agent/base/log.h"
#include "common/base.h"

struct cpython cpython;

static bool find_symbols(void)
{
    cpython.this_thread = dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
    cpython.is_finalizing =
        dlsym(RTLD_DEFAULT, "Py_IsFinalizing") ?: dlsym(RTLD_DEFAULT, "_Py_IsFinalizing");
    cpython.line_at = dlsym(RTLD_DEFAULT, "PyCode_Addr2Line");
    cpython.main_interpreter = dlsym(RTLD_DEFAULT, "PyInterpreterState_Main");
    cpython.first_thread = dlsym(RTLD_DEFAULT, "PyInterpreterState_ThreadHead");
    cpython.code_type = (uintptr_t)dlsym(RTLD_DEFAULT, "PyCode_Type");
    cpython.string_type = (uintptr_t)dlsym(RTLD_DEFAULT, "PyUnicode_Type");
    cpython.cell_type = (uintptr_t)dlsym(RTLD_DEFAULT, "PyCell_Type");
    cpython.method_type = (uintptr_t)dlsym(RTLD_DEFAULT, "PyMethod_Type");
    return cpython.this_thread && cpython.is_finalizing && cpython.line_at &&
           cpython.main_interpreter && cpython.first_thread && cpython.code_type &&
           cpython.string_type && cpython.cell_type && cpython.method_type;
}

void python_init(void)
{
    const char *(*get_version)(void) = dlsym(RTLD_DEFAULT, "Py_GetVersion");
    uintptr_t type_type = (uintptr_t)dlsym(RTLD_DEFAULT, "PyType_Type");

    cpython = (struct cpython){.is_present = get_version};
    if (!get_version || !type_type || !find_symbols())
        return;

    const char *version = get_version();
    long minor = strncmp(version, "3.", 2) == 0 ? strtol(version + 2, NULL, 10) : 0;

    for (size_t i = 0; i < COUNT_OF(all_details); i++)
        if (all_details[i].minor == minor)
            cpython.details = &all_details[i];

    /* Where an object has its type pointer tells the builds apart. */
    for (size_t i = 0; i < COUNT_OF(layouts) && cpython.details && !cpython.layout; i++)
        if (layouts[i].minor == minor && word_at((const char *)cpython.code_type,
                                                 (int)layouts[i].header + OBJECT_TYPE) == type_type)
            cpython.layout = &layouts[i];
    log_debug("Python %.*s: %s", (int)strcspn(version, " "), version,
              cpython.layout ? "frames are read" : "not supported, no frames");
}

bool python_is_unreadable(void)
{
    return cpython.is_present && !cpython.layout;
}
