/* Copies of the GPU code that the program has loaded, for source lines and for Parca. */
#pragma once

#include <stdbool.h>

#include "agent/names.h"
#include "common/cupti_abi.h"
#include "common/cupti_pc_abi.h"

/* In callbacks, on the program's threads. */
void cubins_add(const struct cupti_module *module);
void cubins_remove(const struct cupti_module *module);

struct source_line {
    const struct name *file; /* NULL if there is no line information */
    __u32 line;
};

/* Worker only. */
struct source_line cubins_source_of(const struct cupti_pc *pc, __u64 offset);

/* Fires the probes for what has come and gone, or for everything again, and frees. Worker only. */
void cubins_announce(bool again);
