/*
 * Tells when the host, and not the GPU, waits for other ranks. Gloo and MPI communicate on the
 * host, so their collectives show as idle time and not as kernels.
 */
#pragma once

#include "collector/profile/paths.h"

/* Whether the process has a rank, or is in step with others. */
bool has_peers(const struct profile *profile, uint32_t process);

/* For a host sample's path. `uses_nccl` is of its process. */
bool waits_for_peers(const struct profile *profile, const struct path *path, bool uses_nccl);
