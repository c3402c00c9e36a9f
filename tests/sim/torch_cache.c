/*
 * Stand-ins for two of PyTorch's libraries. With -DC10 this is libc10, which has the functions that
 * the caching allocator reports to. Without, it is libc10_cuda, which has that allocator, for GPU 0
 * and one thread. A block is never split, and serves any tensor of at least half its size.
 */
#include <stdbool.h>
#include <stdint.h>

#include "tests/sim/entry_points.h"

struct device {
    int8_t type, index;
};

void report_tensor(
    uint64_t address, int64_t bytes, size_t allocated, size_t reserved,
    struct device device) __asm__("_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE");
void report_failure(int64_t bytes, size_t allocated, size_t reserved, struct device device) __asm__(
    "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE");

#ifdef C10

/* For tests: the calls so far, and the sum of the last one's numbers. */
uint64_t reports, last_report;

void report_tensor(uint64_t address, int64_t bytes, size_t allocated, size_t reserved,
                   struct device device)
{
    reports++;
    last_report = address + (uint64_t)bytes + allocated + reserved + (uint64_t)device.type;
}

void report_failure(int64_t bytes, size_t allocated, size_t reserved, struct device device)
{
    report_tensor(0, bytes, allocated, reserved, device);
}

#else

enum {
    MOST_BLOCKS = 4096
};

static const struct device gpu = {1, 0};

static struct block {
    uint64_t address, bytes, tensor_bytes;
} blocks[MOST_BLOCKS];
static size_t count, allocated, reserved;

/* A tensor is its block's number plus 1. The first returns 0 if there is no room. */
int cache_allocate(uint64_t bytes);
void cache_free(int tensor);

static void cache_empty(void)
{
    for (struct block *block = blocks; block < blocks + count; block++) {
        if (block->bytes && !block->tensor_bytes) {
            cuMemFree_v2(block->address);
            reserved -= block->bytes;
            block->bytes = 0;
        }
    }
}

static bool grow(struct block *block, uint64_t bytes)
{
    if (cuMemAlloc_v2(&block->address, bytes))
        return false;
    block->bytes = bytes;
    reserved += bytes;
    return true;
}

static struct block *find_block(uint64_t bytes)
{
    struct block *block;

    for (block = blocks; block < blocks + count; block++)
        if (!block->tensor_bytes && block->bytes >= bytes && block->bytes <= 2 * bytes)
            return block;
    if (count == MOST_BLOCKS)
        return NULL;
    if (!grow(block, bytes)) {
        cache_empty();
        if (!grow(block, bytes))
            return NULL;
    }
    count++;
    return block;
}

int cache_allocate(uint64_t bytes)
{
    struct block *block = find_block(bytes);

    if (!block) {
        report_failure((int64_t)bytes, allocated, reserved, gpu);
        return 0;
    }
    block->tensor_bytes = bytes;
    allocated += bytes;
    report_tensor(block->address, (int64_t)bytes, allocated, reserved, gpu);
    return (int)(block - blocks + 1);
}

void cache_free(int tensor)
{
    struct block *block = &blocks[tensor - 1];

    allocated -= block->tensor_bytes;
    report_tensor(block->address, -(int64_t)block->tensor_bytes, allocated, reserved, gpu);
    block->tensor_bytes = 0;
}

#endif
