/* What the collector needs to find in a process's C library. */
#pragma once

#include <gelf.h>

#include "common/base.h"

/* Addresses in the process. One that the library lacks is 0. */
struct libc_places {
    uint64_t dlopen, dlclose, dlsym, dlerror, pthread_create, pthread_detach, errno_location,
        munmap;

    /*
     * Where the library keeps its own pointers to `environ`, `malloc` and `_rtld_global`. These are
     * right even if the program has a copy of the variable, or another allocator.
     */
    uint64_t environ_pointer, malloc_pointer, loader_pointer;
};

/*
 * Runs only in the sandbox. `origin` is the address of the mapping of the library's code, less its
 * offset in the file. Returns false if the file is no 64-bit library.
 */
bool libc_find_places(Elf *elf, uint64_t origin, struct libc_places *places);
