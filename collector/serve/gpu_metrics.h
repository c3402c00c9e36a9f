/* The part of /metrics that is about whole GPUs; docs/fleet.md lists it. */
#pragma once

#include <stdio.h>

void put_gpu_metrics(FILE *out);
