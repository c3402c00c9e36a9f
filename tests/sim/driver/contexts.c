/* One context for each device. CUPTI is told only of device 0's, which holds the one module. */
#include "tests/sim/driver/gpu.h"

static struct context contexts[SIM_GPUS];
static _Thread_local struct context *current;

void *sim_context(int device)
{
    return device >= 0 && device < SIM_GPUS ? &contexts[device] : NULL;
}

int sim_device_of(const void *context)
{
    for (int device = 0; device < SIM_GPUS; device++)
        if (context == &contexts[device])
            return device;
    return -1;
}

struct context *context_if_current(void)
{
    return current;
}

int context_current(struct context **context)
{
    *context = current;
    if (!current)
        return SIM_E_INVALID_CONTEXT;
    return current->life % 2 ? SIM_OK : SIM_E_CONTEXT_IS_DESTROYED;
}

static int destroy(struct context *context)
{
    if (context == contexts && context->life % 2)
        notify_resource(CUPTI_CONTEXT_ENDING);
    driver_lock();
    context->life += context->life % 2;
    memory_end_context(sim_device_of(context));
    context->work.known_ns = context->work.pending = context->null_stream.busy_until_ns = 0;
    driver_unlock();
    return SIM_OK;
}

int do_cuDevicePrimaryCtxRetain(void **context, int device)
{
    struct context *primary = sim_context(device);

    if (!primary)
        return SIM_E_INVALID_DEVICE;
    driver_lock();

    bool is_new = primary->life % 2 == 0;
    primary->life += is_new;
    primary->references++;
    driver_unlock();
    *context = primary;
    if (is_new && device == 0) {
        notify_resource(CUPTI_CONTEXT_CREATED);
        sim_hooks.has_module = true;
        notify_resource(CUPTI_MODULE_LOADED);
    }
    return SIM_OK;
}

int do_cuDevicePrimaryCtxRelease_v2(int device)
{
    struct context *primary = sim_context(device);

    if (!primary)
        return SIM_E_INVALID_DEVICE;
    driver_lock();

    unsigned references = primary->references;
    primary->references -= references > 0;
    driver_unlock();
    if (references == 1)
        return destroy(primary);
    return references ? SIM_OK : SIM_E_INVALID_CONTEXT;
}

int do_cuDevicePrimaryCtxReset_v2(int device)
{
    return sim_context(device) ? destroy(&contexts[device]) : SIM_E_INVALID_DEVICE;
}

int do_cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *is_active)
{
    if (!sim_context(device))
        return SIM_E_INVALID_DEVICE;
    *flags = 0;
    *is_active = (int)(contexts[device].life % 2);
    return SIM_OK;
}

int do_cuCtxDestroy_v2(void *context)
{
    if (sim_device_of(context) < 0)
        return SIM_E_INVALID_CONTEXT;
    destroy(context);
    if (current == context)
        current = NULL;
    return SIM_OK;
}

int do_cuCtxGetCurrent(void **context)
{
    *context = current;
    return SIM_OK;
}

int do_cuCtxSetCurrent(void *context)
{
    if (context && sim_device_of(context) < 0)
        return SIM_E_INVALID_CONTEXT;
    current = context;
    return SIM_OK;
}

int do_cuCtxGetDevice(int *device)
{
    struct context *context;
    int result = context_current(&context);

    if (context)
        *device = sim_device_of(context);
    return result;
}

static void wait_for(const struct context *context)
{
    uint64_t pending = context->work.pending;

    wait_until(context->work.known_ns);
    wait_until(pending);
}

int do_cuCtxSynchronize(void)
{
    struct context *context;
    int result = context_current(&context);

    if (result)
        return result;
    forbid_during_capture("a context was synchronized during a stream capture");
    wait_for(context);
    return SIM_OK;
}

void sim_wait_for_all_contexts(void)
{
    for (int device = 0; device < SIM_GPUS; device++)
        wait_for(&contexts[device]);
}

int do_cuModuleUnload(void *module)
{
    struct context *context;
    int result = module ? context_current(&context) : SIM_E_INVALID_HANDLE;

    if (result)
        return result;
    sim_hooks.has_unloaded_code = true;
    notify_resource(CUPTI_MODULE_UNLOADING);
    return SIM_OK;
}
