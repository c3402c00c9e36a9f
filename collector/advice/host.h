/* The findings in which the GPU waits for the program's own code. Both are rules of findings.c. */
#pragma once

#include "collector/advice/finding.h"

double input_pipeline(struct finding *finding, const struct profile *profile,
                      const struct concurrency *gpu);
double host_bound(struct finding *finding, const struct profile *profile,
                  const struct concurrency *gpu);
