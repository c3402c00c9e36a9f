/* A kernel's occupancy, stall reasons and hottest lines, as part of the text report. */
#pragma once

#include "collector/views/views.h"

/* For the kernels that --kernel chose; without that, only a hint. */
void put_kernel_details_text(FILE *out, const struct estimate *estimate,
                             const struct view_options *options);
