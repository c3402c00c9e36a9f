/* How much of a GPU a kernel can use at once, from its geometry and the device's limits. */
#pragma once

#include "collector/recording/format.h"

struct occupancy {
    uint32_t blocks;   /* that one multiprocessor can hold; 0 if unknown */
    double warps;      /* the share of a multiprocessor's warps that those are */
    const char *limit; /* what allows no more: "registers", "shared memory", "block size" or "" */
    double
        waves; /* the grid, as a multiple of the blocks that the GPU, or the partition, can hold */
    uint32_t partition; /* the multiprocessors that `waves` is for, or 0 for the whole GPU */
};

/* `device` may be NULL. */
struct occupancy occupancy_of(const struct variant_fields *kernel,
                              const struct device_fields *device);

/* The same for a kernel that may use only so many multiprocessors; 0 stands for all. */
struct occupancy occupancy_in_partition(const struct variant_fields *kernel,
                                        const struct device_fields *device,
                                        uint32_t multiprocessors);
