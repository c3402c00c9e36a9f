/* Finding `throttled`: a GPU lost much of its clock while a process's kernels ran on it. */
#pragma once

#include "collector/advice/findings.h"
#include "collector/timeline/gpu_use.h"

void throttled_find(struct findings *findings, const struct profile *profile,
                    const struct gpu_uses *gpus, const struct utilizations *uses);
