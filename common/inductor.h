/*
 * Inductor is the compiler behind torch.compile. It writes a *compiled function*: Python with a
 * line for each kernel, which runs in place of the modules.
 */
#pragma once

#include <stdbool.h>
#include <string.h>

/* Inductor names a file "c" and 51 digits of its hash, in whichever folder is its cache. */
static inline bool is_inductor_file(const char *path)
{
    const char *name = basename(path);

    return name[0] == 'c' && strspn(name, "abcdefghijklmnopqrstuvwxyz234567") == 52 &&
           strcmp(name + 52, ".py") == 0;
}

/* `function` may have its class before it. */
static inline bool has_compiled_name(const char *function)
{
    return strcmp(function, "call") == 0 || strcmp(function, "Runner.call") == 0 ||
           strncmp(function, "partition_", strlen("partition_")) == 0;
}
