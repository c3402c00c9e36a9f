/*
 * C++ names, made readable. A short name can take the demangler years, so it runs in a helper
 * process, under a time limit. The caller frees each result. A name that is not mangled, or is too
 * costly to demangle, comes back as it is.
 */
#pragma once

#include "collector/util/table.h"

/* The time that each process's names have taken. All zero is a fresh account. */
struct demangling_costs {
    struct table by_pid;
};

/* For the collecting thread. Once a process has used up its time, its names stay mangled. */
char *demangle(const char *name, struct demangling_costs *costs, uint32_t pid);

/* For a helper in the sandbox. It uses the process's virtual timer. */
char *demangle_in_helper(const char *name);
