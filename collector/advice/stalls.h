/* The hardware's reasons for which a warp did not issue an instruction, in plain words. */
#pragma once

#include <stdbool.h>

struct stall_advice {
    const char *id; /* the end of CUPTI's name */
    const char *meaning, *cure;
};

/* An unknown reason gets its own name as id and meaning, and no cure. */
struct stall_advice stall_advice(const char *cupti_name);

/* Nobody can edit a library's kernel, so it gets one cure for all reasons, beside the top one. */
const char *stall_cure(struct stall_advice advice, const char *kernel_name, bool is_top);
