/* A kernel's occupancy, stall reasons and hottest lines, as parts of the reports. */
#pragma once

#include "collector/views/views.h"

/* For the kernels that --kernel chose; without that, only a hint. */
void put_kernel_details_text(FILE *out, const struct estimate *estimate,
                             const struct view_options *options);

/* Members of a kernel's JSON object, each after a comma. */
void put_kernel_details_json(FILE *out, const struct estimate *estimate,
                             const struct kernel_row *row);
