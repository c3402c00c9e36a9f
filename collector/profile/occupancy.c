#include "collector/profile/occupancy.h"

#include <math.h>

/* How hardware from Volta on hands out its resources. */
#define WARP 32.0
#define REGISTER_UNIT 256.0 /* for each warp */
#define PARTITIONS 4.0      /* of a multiprocessor, each with its own registers */
#define SHARED_UNIT 128.0

static double round_up(double value, double unit)
{
    return ceil(value / unit) * unit;
}

struct occupancy occupancy_of(const struct variant_fields *kernel,
                              const struct device_fields *device)
{
    double warps = ceil((double)kernel->block[0] * kernel->block[1] * kernel->block[2] / WARP);

    if (!device || !device->multiprocessors || !device->limits.threads || !warps)
        return (struct occupancy){.limit = ""};

    const struct gputap_limits *limits = &device->limits;
    double warp_registers = round_up(fmax(kernel->registers, 1) * WARP, REGISTER_UNIT);
    double shared = round_up(fmax((double)kernel->shared_bytes + limits->shared_bytes_reserved, 1),
                             SHARED_UNIT);
    double by_size = fmin(limits->blocks, floor(limits->threads / WARP / warps));
    double by_registers =
        floor(floor(limits->registers / PARTITIONS / warp_registers) * PARTITIONS / warps);
    double by_shared = floor(limits->shared_bytes / shared);
    double blocks = fmax(fmin(by_size, fmin(by_registers, by_shared)), 1);
    struct occupancy occupancy = {
        .blocks = (uint32_t)blocks,
        .warps = fmin(blocks * warps * WARP / limits->threads, 1),
        .limit = "block size",
        .waves = (double)kernel->grid[0] * kernel->grid[1] * kernel->grid[2] / blocks /
                 device->multiprocessors,
    };

    if (occupancy.warps == 1)
        occupancy.limit = "";
    else if (blocks < by_size)
        occupancy.limit = by_shared <= by_registers ? "shared memory" : "registers";
    return occupancy;
}

struct occupancy occupancy_in_partition(const struct variant_fields *kernel,
                                        const struct device_fields *device,
                                        uint32_t multiprocessors)
{
    struct occupancy occupancy = occupancy_of(kernel, device);

    if (occupancy.blocks && multiprocessors) {
        occupancy.waves *= (double)device->multiprocessors / multiprocessors;
        occupancy.partition = multiprocessors;
    }
    return occupancy;
}
