/* The executable mappings of a process. */
#pragma once

#include <sys/types.h>

#include "collector/util/vec.h"

/* The file of the simulated driver: a process that maps it has no real GPU. */
#define SIMULATED_DRIVER "libsimcuda.so"

struct mapping {
    uint64_t start, end, offset;
    uint64_t device, inode;
    char *path; /* inside the process's root; "" for anonymous memory */
};

struct maps {
    VEC_FIELDS(struct mapping); /* sorted */
};

/* Leaves `maps` as it was if the process is gone. Returns 0 or -errno. */
int maps_read(struct maps *maps, pid_t pid);
void maps_free(struct maps *maps);

const struct mapping *maps_find(const struct maps *maps, uint64_t address);

/* The first mapping of a file whose name, without its directory, starts with `prefix`. */
const struct mapping *maps_find_file(const struct maps *maps, const char *prefix);

/* A descriptor of the process's root directory, which outlives the process; or -errno. */
int open_root_of(pid_t pid);

/* Opens the very file that is mapped, and nothing that has taken its name since; or -errno. */
int mapping_open(const struct mapping *mapping, pid_t pid, int root);
