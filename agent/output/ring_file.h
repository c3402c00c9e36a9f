/* Makes a ring's memory file, and passes it to a collector. No descriptor outlives a call. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Maps `size` zeroed bytes that the collector at `path` will map too. Returns 0 or -errno. */
int ring_file_share(const char *path, size_t size, void **memory);

/* Whether nobody has the socket `path` any more. A collector that is stopped still has it. */
bool ring_file_is_abandoned(const char *path);
