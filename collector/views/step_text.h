/* The parts of a text report that are in the program's own terms: steps, idle time and modules. */
#pragma once

#include "collector/views/views.h"

/* A few lines each on the step, the idle time, the top modules and the top finding. */
void put_summary_text(FILE *out, const struct report *report);

/* The tables of modules, operators, ranges and idle lines. */
void put_breakdown_text(FILE *out, const struct report *report, const struct view_options *options);
