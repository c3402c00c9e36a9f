/* The tables of the GPUs' own figures, and of what limits each kernel. */
#pragma once

#include "collector/views/views.h"

/* Nothing if no GPU has readings. */
void put_gpus_text(FILE *out, const struct report *report, const struct view_options *options);

/* How many lines that takes at most. */
size_t gpus_text_lines(const struct report *report, const struct view_options *options);

/* Nothing without samples of the counters. */
void put_bounds_text(FILE *out, const struct report *report, const struct view_options *options);
