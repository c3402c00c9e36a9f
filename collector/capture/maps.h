/* The executable mappings of a process. */
#pragma once

#include "collector/symbols/mapping.h"
#include "collector/util/vec.h"

/* The file of the simulated driver: a process that maps it has no real GPU. */
#define SIMULATED_DRIVER "libsimcuda.so"

struct maps {
    VEC_FIELDS(struct mapping); /* sorted */
};

/*
 * Each leaves `maps` as it was if the process is gone, and returns 0 or -errno. Reading waits for
 * a lock that the process can hold for good. So the first is for tasks (util/task.h), and the
 * second, for the collecting thread, gives up with -ETIMEDOUT.
 */
int maps_read_in_task(struct maps *maps, pid_t pid);
int maps_read(struct maps *maps, pid_t pid);

/* maps_read in two steps. The last frees `reading`, and may set `root` to open_root_of's result. */
struct maps_task *maps_begin(pid_t pid, bool wants_root);
bool maps_are_ready(const struct maps_task *reading);
int maps_finish(struct maps_task *reading, struct maps *maps, int *root);

void maps_free(struct maps *maps);

const struct mapping *maps_find(const struct maps *maps, uint64_t address);

/* The first mapping of a file whose name, without its directory, starts with `prefix`. */
const struct mapping *maps_find_file(const struct maps *maps, const char *prefix);

/* Whether this mapping, or any of these, is a copy of the agent. */
bool is_agent(const struct mapping *mapping);
bool has_agent(const struct maps *maps);
