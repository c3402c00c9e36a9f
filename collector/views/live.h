/* One update of `gputap top`: where the GPU's time went in a period of `seconds`. */
#pragma once

#include "collector/views/views.h"

void view_live(FILE *out, const struct report *report, double seconds,
               const struct view_options *options);
