/* A GPU, as an entry of a trace's deviceProperties describes it. */
#pragma once

#include "collector/import/trace.h"

void trace_add_device(struct trace *trace, const struct object *properties);
