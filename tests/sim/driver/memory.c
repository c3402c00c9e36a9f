/* GPU memory: only sizes are kept. Freed addresses and handles are given out again. */
#include <stdlib.h>

#include "common/driver_abi.h"
#include "tests/sim/driver/gpu.h"

#define MB (UINT64_C(1) << 20)
#define TOTAL_MB 81920
#define FREE_MB 80000
#define LEAK_OF_A_CUPTI_START (6 * MB / 10)

enum {
    PITCH_UNIT = 512,
    ADDRESS_SHIFT = 40, /* so that every block has room at its address */
    MOST_BLOCKS = 1 << 16,
};

enum block_kind {
    FREE,
    OF_CONTEXT,
    OF_POOL,
    PHYSICAL,
    MAPPING,
};

/* Under the lock. A block's address or handle is its index, plus 1, shifted. */
static struct block {
    enum block_kind kind;
    int device, references;  /* the first is -1 for the host's memory */
    uint64_t bytes, address; /* the second of a mapping, */
    struct block *shown;     /* which shows this block */
} blocks[MOST_BLOCKS];
static size_t first_free, end;
static uint64_t used_bytes[SIM_GPUS];

static uint64_t name_of(const struct block *block)
{
    return (uint64_t)(block - blocks + 1) << ADDRESS_SHIFT;
}

static struct block *named(uint64_t name)
{
    uint64_t index = (name >> ADDRESS_SHIFT) - 1;

    return index < end && blocks[index].kind ? &blocks[index] : NULL;
}

static uint64_t available_on(int device)
{
    uint64_t at_first = sim_setting("SIM_FREE_MB", FREE_MB) * MB;
    uint64_t taken = (uint64_t)sim_hooks.cupti_starts * LEAK_OF_A_CUPTI_START + used_bytes[device];

    return at_first - MIN(taken, at_first);
}

static int take(struct block wanted, uint64_t *name)
{
    bool is_on_gpu = wanted.kind != MAPPING && wanted.device >= 0;

    while (first_free < end && blocks[first_free].kind)
        first_free++;
    if (first_free == MOST_BLOCKS || (is_on_gpu && wanted.bytes > available_on(wanted.device)))
        return SIM_E_OUT_OF_MEMORY;
    if (is_on_gpu)
        used_bytes[wanted.device] += wanted.bytes;
    wanted.references = 1;
    blocks[first_free] = wanted;
    end = MAX(end, first_free + 1);
    *name = name_of(&blocks[first_free]);
    return SIM_OK;
}

static void let_go(struct block *block)
{
    if (--block->references)
        return;
    if (block->kind != MAPPING && block->device >= 0)
        used_bytes[block->device] -= block->bytes;
    block->kind = FREE;
    first_free = MIN(first_free, (size_t)(block - blocks));
}

/* Ends a call that began with driver_lock. */
static int unlocking(int result)
{
    driver_unlock();
    return result;
}

static int allocate(uint64_t *address, size_t bytes, enum block_kind kind)
{
    struct context *context;
    int result = bytes ? context_current(&context) : SIM_E_INVALID_VALUE;

    if (result)
        return result;
    driver_lock();
    return unlocking(take((struct block){kind, sim_device_of(context), .bytes = bytes}, address));
}

static int release(uint64_t name, bool is_handle)
{
    driver_lock();

    struct block *block = named(name);
    if (!block || (block->kind == PHYSICAL) != is_handle)
        return unlocking(SIM_E_INVALID_VALUE);
    let_go(block);
    return unlocking(SIM_OK);
}

int do_cuMemAlloc_v2(uint64_t *address, size_t bytes)
{
    return allocate(address, bytes, OF_CONTEXT);
}

int do_cuMemAllocPitch_v2(uint64_t *address, size_t *pitch, size_t width, size_t height,
                          unsigned element_bytes)
{
    (void)element_bytes;
    *pitch = roundup(width, PITCH_UNIT);
    return allocate(address, *pitch * height, OF_CONTEXT);
}

int do_cuMemAllocAsync(uint64_t *address, size_t bytes, void *stream)
{
    (void)stream;
    return allocate(address, bytes, OF_POOL);
}

int do_cuMemFree_v2(uint64_t address)
{
    if (sim_setting("SIM_FREE_WAITS", 0)) {
        calls_exclude_others(true);
        sim_wait_for_all_contexts();
        calls_exclude_others(false);
    }
    return address ? release(address, false) : SIM_OK;
}

int do_cuMemFreeAsync(uint64_t address, void *stream)
{
    (void)stream;
    return release(address, false);
}

int do_cuMemCreate(uint64_t *handle, size_t bytes, const void *properties, uint64_t flags)
{
    const struct driver_allocation_properties *where = properties;
    bool is_on_gpu = where->location_type == DRIVER_LOCATION_DEVICE;

    if (flags || (is_on_gpu && !sim_context(where->location_id)))
        return SIM_E_INVALID_VALUE;
    driver_lock();
    return unlocking(take(
        (struct block){PHYSICAL, is_on_gpu ? where->location_id : -1, .bytes = bytes}, handle));
}

int do_cuMemRelease(uint64_t handle)
{
    return release(handle, true);
}

int do_cuMemMap(uint64_t address, size_t bytes, size_t offset, uint64_t handle, uint64_t flags)
{
    uint64_t name;

    driver_lock();

    struct block *block = named(handle);
    if (!block || block->kind != PHYSICAL || offset || flags || bytes != block->bytes)
        return unlocking(SIM_E_INVALID_VALUE);

    int result = take((struct block){MAPPING, .bytes = bytes, address, block}, &name);
    block->references += !result;
    return unlocking(result);
}

int do_cuMemUnmap(uint64_t address, size_t bytes)
{
    driver_lock();
    for (struct block *block = blocks; block < blocks + end; block++) {
        if (block->kind == MAPPING && block->address - address < bytes) {
            let_go(block->shown);
            let_go(block);
        }
    }
    return unlocking(SIM_OK);
}

int do_cuMemRetainAllocationHandle(uint64_t *handle, void *address)
{
    driver_lock();
    for (const struct block *block = blocks; block < blocks + end; block++) {
        if (block->kind == MAPPING && (uintptr_t)address - block->address < block->bytes) {
            block->shown->references++;
            *handle = name_of(block->shown);
            return unlocking(SIM_OK);
        }
    }
    return unlocking(SIM_E_INVALID_VALUE);
}

void memory_end_context(int device)
{
    for (struct block *block = blocks; block < blocks + end; block++)
        if (block->kind == OF_CONTEXT && block->device == device)
            let_go(block);
}

int do_cuMemGetInfo_v2(size_t *available, size_t *total)
{
    struct context *context;
    int result = context_current(&context);

    if (result)
        return result;
    forbid_unless_relaxed("free memory was asked for during a global stream capture");
    *total = MAX(TOTAL_MB, sim_setting("SIM_FREE_MB", FREE_MB)) * MB;
    driver_lock();
    *available = available_on(sim_device_of(context));
    return unlocking(SIM_OK);
}
