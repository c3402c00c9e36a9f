/* The functions of a library that is loaded at run time. */
#pragma once

#include <dlfcn.h>
#include <string.h>

struct import {
    const char *name;
    void *pointer; /* to the function pointer to fill */
};

/* Fills every pointer, with NULL if need be. Returns the name of one that is missing, or NULL. */
static inline const char *imports_fill(void *library, const struct import *imports, size_t count)
{
    const char *missing = NULL;

    for (size_t i = 0; i < count; i++) {
        void *function = dlsym(library, imports[i].name);

        memcpy(imports[i].pointer, &function, sizeof function);
        if (!function && !missing)
            missing = imports[i].name;
    }
    return missing;
}
