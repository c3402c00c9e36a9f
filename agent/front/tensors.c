#include "agent/front/tensors.h"

#include "agent/front/state.h"
#include "common/base.h"

enum {
    TORCH_CUDA = 1
};

LAUNCH_PATH_DATA struct tensors tensors;

/* PyTorch holds that GPU's lock meanwhile. False for a tensor that is not on a GPU. */
static inline bool note_totals(struct torch_device device, uint64_t allocated, uint64_t reserved)
{
    if (!LIKELY(device.type == TORCH_CUDA && (uint8_t)device.index < MOST_MEMORY_DEVICES))
        return false;

    struct tensor_totals *totals = &tensors.totals[(uint8_t)device.index];
    SET_RELAXED(totals->allocated, allocated);
    SET_RELAXED(totals->reserved, reserved);
    if (!LIKELY(allocated <= RELAXED(totals->most_allocated)))
        SET_RELAXED(totals->most_allocated, allocated);
    return true;
}

/* Any thread may free a tensor, and needs no slot for that. */
static void report(enum memory_action action, const void *address, uint64_t bytes,
                   struct torch_device device)
{
    int saved_errno = errno;

    if (front.mode != FRONT_OFF && !RELAXED(agent.forked))
        front.listener.on_memory(
            front.listener.context, action == MEMORY_FREE ? NULL : thread_self(),
            &(struct memory_call){action, .is_tensor = true, .device = (uint8_t)device.index,
                                  .address = (uintptr_t)address, .bytes = bytes});
    errno = saved_errno;
}

static inline uint64_t size_of(int64_t bytes)
{
    return bytes < 0 ? -(uint64_t)bytes : (uint64_t)bytes;
}

static __attribute__((noinline)) void wrap_large_tensor(void *address, int64_t bytes,
                                                        uint64_t allocated, uint64_t reserved,
                                                        struct torch_device device)
{
    report(bytes < 0 ? MEMORY_FREE : MEMORY_ALLOCATE, address, size_of(bytes), device);
    RELAXED(tensors.real)(address, bytes, allocated, reserved, device);
}

/* Either way it ends in a jump, and so needs no frame. */
__attribute__((hot, aligned(64))) void wrap_tensor(void *address, int64_t bytes, uint64_t allocated,
                                                   uint64_t reserved, struct torch_device device)
{
    if (LIKELY(!note_totals(device, allocated, reserved) ||
               size_of(bytes) <= RELAXED(tensors.least_bytes) - 1))
        RELAXED(tensors.real)(address, bytes, allocated, reserved, device);
    else
        wrap_large_tensor(address, bytes, allocated, reserved, device);
}

void wrap_tensor_failure(int64_t bytes, uint64_t allocated, uint64_t reserved,
                         struct torch_device device)
{
    if (note_totals(device, allocated, reserved))
        report(MEMORY_FAIL, NULL, (uint64_t)bytes, device);
    RELAXED(tensors.real_failure)(bytes, allocated, reserved, device);
}
