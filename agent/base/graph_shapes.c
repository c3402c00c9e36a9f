#include "agent/base/graph_shapes.h"

#include "agent/base/driver.h"
#include "agent/base/state.h"
#include "common/base.h"
#include "common/hash.h"

enum {
    LISTED_NODES = 256,
    HASHED_NODES = 32, /* spread over those */
};

/* Each entry is a tag of the executable's handle above its shape, or 0. The latest one wins. */
static _Atomic uint64_t entries[4096];

/* 0 for a node that holds another graph, whose kernels could be any. */
static uint64_t hash_node(void *node)
{
    struct driver_kernel_node kernel = {0};
    int type = -1;

    if (driver.GraphNodeGetType(node, &type) || type == DRIVER_CHILD_GRAPH_NODE ||
        type == DRIVER_CONDITIONAL_NODE)
        return 0;
    if (type != DRIVER_KERNEL_NODE)
        return (uint64_t)type;
    if (driver.GraphKernelNodeGetParams_v2(node, &kernel))
        return 0;

    const __u32 *grid = kernel.geometry.grid;
    int octave = __builtin_clzll(((uint64_t)grid[0] * grid[1] * grid[2]) | 1);
    return hash_mix((uintptr_t)(kernel.function ?: kernel.kernel), (uint64_t)octave);
}

static uint32_t shape_of(void *graph)
{
    void *nodes[LISTED_NODES];
    size_t count = 0;

    if (driver.GraphGetNodes(graph, NULL, &count) || !count)
        return 0;

    size_t listed = MIN(count, COUNT_OF(nodes));
    uint64_t hash = count;
    if (driver.GraphGetNodes(graph, nodes, &listed))
        return 0;
    for (size_t i = 0; i < MIN(listed, COUNT_OF(nodes)); i += 1 + (listed - 1) / HASHED_NODES) {
        uint64_t node = hash_node(nodes[i]);

        if (!node)
            return 0;
        hash = hash_mix(hash, node);
    }
    return (uint32_t)hash ?: 1;
}

void graph_shape_note(const void *executable, void *graph)
{
    uint64_t hash = hash_mix((uintptr_t)executable, 0);
    int saved_errno = errno;

    SET_RELAXED(entries[hash % COUNT_OF(entries)], hash >> 32 << 32 | shape_of(graph));
    errno = saved_errno;
}

uint32_t graph_shape_of(const void *executable)
{
    uint64_t hash = hash_mix((uintptr_t)executable, 0);
    uint64_t entry = RELAXED(entries[hash % COUNT_OF(entries)]);

    return entry >> 32 == hash >> 32 ? (uint32_t)entry : 0;
}

void graph_shapes_forget_all(void)
{
    for (size_t i = 0; i < COUNT_OF(entries); i++)
        if (RELAXED(entries[i]))
            entries[i] = 0;
}
