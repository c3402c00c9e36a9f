/* Where CUPTI may be installed. The agent and `gputap doctor` search the same places. */
#pragma once

#include <stdbool.h>

/* Returns true to end the search. */
typedef bool cupti_visitor(const char *path, void *context);

/* Visits `place`, which is the library or a directory that holds it. */
bool cupti_find_at(const char *place, int newest_major, cupti_visitor *visit, void *context);

/*
 * Visits the usual places, best first: pip wheels and toolkits that this process has loaded
 * something from, the loader's path, then installed toolkits. Paths need not exist.
 */
bool cupti_find(int newest_major, cupti_visitor *visit, void *context);

/* Corrects what cuptiGetVersion gave. `library` is from dlopen. */
unsigned cupti_true_version(void *library, unsigned reported);
