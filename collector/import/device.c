#include "collector/import/device.h"

enum {
    NVIDIA_WARP = 32,
    REGISTERS = 64 << 10,
    KIB = 1 << 10,
};

/* What traces leave out, from CUDA's table of compute capabilities. A row holds until the next. */
static const struct generation {
    uint32_t capability, blocks, shared_kib, reserved_kib;
} generations[] = {
    {60, 32, 64, 0},  {61, 32, 96, 0},  {75, 16, 64, 0},  {80, 32, 164, 1},  {86, 16, 100, 1},
    {87, 16, 164, 1}, {89, 24, 100, 1}, {90, 32, 228, 1}, {110, 24, 228, 1}, {120, 24, 100, 1},
};

static uint32_t word_of(const struct object *properties, enum member member)
{
    return (uint32_t)object_number(properties, member);
}

/* Occupancy is worked out as NVIDIA's GPUs hand out their resources, so others get no limits. */
static struct gputap_limits limits_of(const struct object *properties)
{
    uint32_t capability =
        10 * word_of(properties, MEMBER_MAJOR) + word_of(properties, MEMBER_MINOR);
    const struct generation *generation = NULL;

    for (size_t i = 0; i < COUNT_OF(generations) && generations[i].capability <= capability; i++)
        generation = &generations[i];
    if (!generation || word_of(properties, MEMBER_WARP) != NVIDIA_WARP ||
        has_prefix(object_text(properties, MEMBER_NAME), "AMD"))
        return (struct gputap_limits){0};
    return (struct gputap_limits){
        .threads = word_of(properties, MEMBER_THREADS),
        .blocks = generation->blocks,
        .registers = word_of(properties, MEMBER_REGISTERS) ?: REGISTERS,
        .shared_bytes = word_of(properties, MEMBER_SHARED_BYTES) ?: generation->shared_kib * KIB,
        .shared_bytes_reserved = generation->reserved_kib * KIB,
    };
}

void trace_add_device(struct trace *trace, const struct object *properties)
{
    const char *name = object_text(properties, MEMBER_NAME);
    struct device_fields device = {
        .device = word_of(properties, MEMBER_ID),
        .name = table_intern(&trace->texts, name, strlen(name)),
        .multiprocessors = word_of(properties, MEMBER_MULTIPROCESSORS),
        .limits = limits_of(properties),
    };

    *(struct device_fields *)table_get(&trace->devices, &device.device, sizeof device.device) =
        device;
}
