/* A stuck GPU's launches and the host's threads, for a terminal. */
#pragma once

#include "collector/views/views.h"

void put_pauses_text(FILE *out, const struct report *report, const struct view_options *options);

/* One line for each GPU that is stuck now. Returns how many; `out` may be NULL. */
size_t put_present_hangs(FILE *out, const struct estimate *estimate);
