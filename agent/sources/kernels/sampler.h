/* Picks launches, has CUPTI or events time them, and announces them with their stacks. On the
 * program's threads. */
#pragma once

#include "agent/sources/source.h"

void sampler_begin(struct source *self, struct thread *thread, const struct launch *launch);
void sampler_end(struct source *self, struct thread *thread, const struct launch *launch,
                 bool has_run);
