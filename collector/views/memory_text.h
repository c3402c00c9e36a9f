/* GPU memory and its holders, for a terminal. */
#pragma once

#include "collector/views/views.h"

void put_memory_text(FILE *out, const struct report *report, const struct view_options *options);
