/* /metrics, in Prometheus's text format; docs/fleet.md lists them. */
#pragma once

#include "collector/serve/push.h"

#define METRICS_TYPE "text/plain; version=0.0.4; charset=utf-8"

void put_metrics(FILE *out, const struct rotation *rotation, const struct targets *targets,
                 const struct push *push);
