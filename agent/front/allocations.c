#include "agent/front/allocations.h"

#include <string.h>

#include "agent/base/driver.h"
#include "agent/front/contexts.h"
#include "agent/front/state.h"
#include "common/base.h"

enum variant {
    PLAIN,
    PITCHED,
    POOLED,
    OF_DEVICE,
};

static const struct function {
    const char *name;
    enum memory_action action;
    enum variant variant;
} functions[] = {
    {"", MEMORY_NOTHING, PLAIN},
    {"cuMemAlloc", MEMORY_ALLOCATE, PLAIN},
    {"cuMemAllocPitch", MEMORY_ALLOCATE, PITCHED},
    {"cuMemAllocAsync", MEMORY_ALLOCATE, POOLED},
    {"cuMemAllocFromPoolAsync", MEMORY_ALLOCATE, POOLED},
    {"cuMemFree", MEMORY_FREE, PLAIN},
    {"cuMemFreeAsync", MEMORY_FREE, POOLED},
    {"cuMemCreate", MEMORY_CREATE, PLAIN},
    {"cuMemRetainAllocationHandle", MEMORY_RETAIN, PLAIN},
    {"cuMemRelease", MEMORY_RELEASE, PLAIN},
    {"cuMemMap", MEMORY_MAP, PLAIN},
    {"cuMemUnmap", MEMORY_UNMAP, PLAIN},
    {"cuCtxDestroy", MEMORY_END_CONTEXT, PLAIN},
    {"cuDevicePrimaryCtxRelease", MEMORY_END_CONTEXT, OF_DEVICE},
    {"cuDevicePrimaryCtxReset", MEMORY_END_CONTEXT, OF_DEVICE},
};

uint8_t allocation_function_of(const char *name)
{
    size_t length = strcspn(name, "_");

    for (size_t i = 1; i < COUNT_OF(functions); i++)
        if (strncmp(functions[i].name, name, length) == 0 && !functions[i].name[length])
            return (uint8_t)i;
    return 0;
}

static void report(struct thread *thread, const struct memory_call *call)
{
    if (call->action != MEMORY_NOTHING && call->device < MOST_MEMORY_DEVICES)
        front.listener.on_memory(front.listener.context, thread, call);
}

void allocation_begin(struct thread *thread, uint8_t function, const uintptr_t *parameters)
{
    enum memory_action action = functions[function].action;

    if (action == MEMORY_FREE || action == MEMORY_RELEASE || action == MEMORY_UNMAP)
        report(thread, &(struct memory_call){action, .address = parameters[0],
                                             .handle = parameters[0], .bytes = parameters[1]});
}

static void find_device(struct memory_call *call)
{
    int device = 0;

    driver.CtxGetDevice(&device);
    call->device = (uint32_t)device;
    if (contexts_hold()) {
        call->context = contexts_note_current();
        contexts_release();
    }
}

static void read_allocation(struct memory_call *call, enum variant variant,
                            const uintptr_t *parameters, int result)
{
    find_device(call);
    call->is_pooled = variant == POOLED;
    call->address = result ? 0 : *(const uint64_t *)parameters[0];
    call->bytes = variant != PITCHED ? parameters[1]
                  : result           ? parameters[2] * parameters[3]
                                     : *(const size_t *)parameters[1] * parameters[3];
}

static bool is_primary_context_active(uint32_t device)
{
    unsigned flags;
    int is_active = 0;

    return driver.DevicePrimaryCtxGetState((int)device, &flags, &is_active) || is_active;
}

/* False if the call has nothing more to report. The driver has accepted its pointers. */
static bool read_outcome(struct memory_call *call, enum variant variant,
                         const uintptr_t *parameters, int result)
{
    const struct driver_allocation_properties *properties = (const void *)parameters[2];

    switch (call->action) {
    case MEMORY_ALLOCATE:
        read_allocation(call, variant, parameters, result);
        return true;
    case MEMORY_CREATE:
        call->device = (uint32_t)properties->location_id;
        call->handle = result ? 0 : *(const uint64_t *)parameters[0];
        call->bytes = parameters[1];
        return properties->location_type == DRIVER_LOCATION_DEVICE;
    case MEMORY_RETAIN:
        call->handle = *(const uint64_t *)parameters[0];
        return true;
    case MEMORY_MAP:
        call->address = parameters[0];
        call->bytes = parameters[1];
        call->handle = parameters[3];
        return true;
    case MEMORY_END_CONTEXT:
        call->context = variant == OF_DEVICE ? NULL : (const void *)parameters[0];
        call->device = variant == OF_DEVICE ? (uint32_t)parameters[0] : 0;
        return call->context || !is_primary_context_active(call->device);
    default:
        return false;
    }
}

void allocation_end(struct thread *thread, uint8_t function, const uintptr_t *parameters,
                    int result)
{
    struct memory_call call = {.action = functions[function].action};
    bool has_failed = result == DRIVER_OUT_OF_MEMORY &&
                      (call.action == MEMORY_ALLOCATE || call.action == MEMORY_CREATE);
    int saved_errno = errno;

    if ((!result || has_failed) &&
        read_outcome(&call, functions[function].variant, parameters, result)) {
        call.action = has_failed ? MEMORY_FAIL : call.action;
        report(thread, &call);
    }
    errno = saved_errno;
}
