/* What a whole GPU's performance counters saw in some tens of microseconds. */
#pragma once

#include <stdint.h>

/* Each is a share of the most that the GPU can do. Recordings have them in this order. */
enum counter_figure {
    COUNTED_SM,
    COUNTED_TENSOR,
    COUNTED_BANDWIDTH,
    COUNTED_INSTRUCTIONS,
    COUNTED_FIGURES
};

enum {
    COUNTED_WHOLE = 1000 /* a share of 1 */
};

struct counter_sample {
    uint64_t start_unix_ns;
    uint32_t length_ns;
    uint16_t figures[COUNTED_FIGURES];
};
