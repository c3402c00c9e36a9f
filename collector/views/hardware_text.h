/* The table of the GPUs' own figures, for the report and for `top`. */
#pragma once

#include "collector/views/views.h"

/* Nothing if no GPU has readings. */
void put_gpus_text(FILE *out, const struct report *report, const struct view_options *options);

/* How many lines that takes at most. */
size_t gpus_text_lines(const struct report *report, const struct view_options *options);
