/* Kernels: their handles, and their launches. */
#include <string.h>

#include "common/hash.h"
#include "tests/sim/driver/gpu.h"

#define IN_LIBRARY ((uintptr_t)1 << 62) /* in a handle: it is a CUkernel */

enum {
    ATTRIBUTE_SHARED_SIZE_BYTES = 1,
    ATTRIBUTE_NUM_REGS = 4,
    REGISTERS = 32,
};

static const char nameless;

/*
 * As a real one, a handle is readable. It points to the name's address, with IN_LIBRARY or without.
 */
static _Atomic uintptr_t handles[1 << 20];

void *sim_kernel_handle(const struct sim_kernel *kernel)
{
    uintptr_t wanted =
        (uintptr_t)(kernel->name ?: &nameless) | (kernel->is_in_library ? IN_LIBRARY : 0);

    for (uint64_t slot = hash_mix(wanted, 0);; slot++) {
        _Atomic uintptr_t *handle = &handles[slot % COUNT_OF(handles)];
        uintptr_t found = *handle;

        if ((!found && atomic_compare_exchange_strong(handle, &found, wanted)) || found == wanted)
            return (void *)handle;
    }
}

static uintptr_t contents_of(const void *handle)
{
    return (uintptr_t)handle - (uintptr_t)handles < sizeof handles
               ? *(const _Atomic uintptr_t *)handle
               : 0;
}

static bool is_of_kind(const void *handle, uintptr_t kind)
{
    return contents_of(handle) && (contents_of(handle) & IN_LIBRARY) == kind;
}

static int get_name(const char **name, const void *handle, uintptr_t kind)
{
    const char *text = (const char *)(contents_of(handle) & ~IN_LIBRARY);

    if (!is_of_kind(handle, kind))
        return SIM_E_INVALID_HANDLE;
    if (text == &nameless)
        return SIM_E_NOT_FOUND;
    *name = text;
    return SIM_OK;
}

static int get_attribute(int *value, int attribute, const void *handle, uintptr_t kind)
{
    if (!is_of_kind(handle, kind))
        return SIM_E_INVALID_HANDLE;
    if (attribute != ATTRIBUTE_NUM_REGS && attribute != ATTRIBUTE_SHARED_SIZE_BYTES)
        return SIM_E_INVALID_VALUE;
    *value = attribute == ATTRIBUTE_NUM_REGS ? REGISTERS : 0;
    return SIM_OK;
}

int do_cuFuncGetName(const char **name, void *function)
{
    return get_name(name, function, 0);
}

int do_cuKernelGetName(const char **name, void *kernel)
{
    return get_name(name, kernel, IN_LIBRARY);
}

int do_cuFuncGetAttribute(int *value, int attribute, void *function)
{
    return get_attribute(value, attribute, function, 0);
}

int do_cuKernelGetAttribute(int *value, int attribute, void *kernel, int device)
{
    if (!sim_context(device))
        return SIM_E_INVALID_DEVICE;
    return get_attribute(value, attribute, kernel, IN_LIBRARY);
}

/* A dependent launch starts just after the kernel ahead of it, and waits for that one's end. */
static uint64_t start_as_traced(const struct sim_stream *stream, uint64_t start, uint64_t earliest,
                                bool is_dependent)
{
    static _Thread_local uint64_t last_starts[16];
    uint64_t *last = &last_starts[stream->id % COUNT_OF(last_starts)];

    if (is_dependent && *last)
        start = MIN(start, MAX(earliest, *last + NS_PER_US));
    return *last = start;
}

uint64_t kernel_run(struct sim_stream *stream, struct sim_kernel *kernel, uint64_t earliest,
                    bool is_dependent, struct cupti_kernel *record)
{
    double spread = kernel->jitter * stream_noise(stream);
    uint64_t duration = kernel->ending ? 0 : (uint64_t)((double)kernel->mean_ns * (1 + spread));
    uint64_t end = schedule(stream, earliest, duration), start = end - duration;

    if (kernel->ending)
        end = schedule_wait(stream, start, kernel->ending);
    kernel->launches++;
    kernel->gpu_ns += duration;

    void (*on_run)(const struct sim_kernel *, uint64_t) = sim_hooks.run;
    if (on_run)
        on_run(kernel, duration);
    if (!record)
        return end;
    record->kind = CUPTI_KIND_CONCURRENT_KERNEL;
    record->start = sim_wall_time(start_as_traced(stream, start, earliest, is_dependent));
    record->end = sim_wall_time(end);
    record->name = sim_hooks.has_unloaded_code ? kernel->symbol : kernel->name;
    record->device = stream->device;
    record->stream = stream->id;
    record->registers = REGISTERS;
    record->dynamic_shared_bytes = kernel->geometry.shared_bytes;
    memcpy(record->grid, kernel->geometry.grid, sizeof record->grid);
    memcpy(record->block, kernel->geometry.block, sizeof record->block);
    add_record(&(union sim_record){.queued = {*record, .channel = {stream->id % SIM_QUEUES, 1}}},
               end);
    record->graph_node_id++;
    return end;
}

static int submit(struct sim_kernel *kernel, void *handle, bool is_dependent)
{
    struct sim_stream *stream;
    int result = sim_intent()->launch_result ?: stream_find(handle, &stream);

    if (result || stream->capturing)
        return result ?: capture_add(stream, kernel);
    if (is_dependent && PEEK(stream->tail) == TAIL_KERNEL_AND_EVENT)
        harm("an event was recorded between a kernel and its dependent launch");
    POKE(stream->tail, TAIL_KERNEL);
    schedule_note_launch();

    uint64_t earliest = now_ns() + LAUNCH_LATENCY_NS;
    if (sim_hooks.traced[CUPTI_KIND_CONCURRENT_KERNEL])
        kernel_run(stream, kernel, earliest, is_dependent,
                   &(struct cupti_kernel){.correlation_id = call_correlation_id()});
    else
        kernel_run(stream, kernel, earliest, is_dependent, NULL);
    return SIM_OK;
}

/* `parameters` is for callbacks. */
static int launch(const void *parameters, const void *function, void *stream, void **arguments,
                  bool is_dependent)
{
    struct sim_kernel *kernel =
        arguments ? *(struct sim_kernel **)arguments[0] : sim_intent()->kernel;

    call_announce(parameters, kernel ? kernel->symbol : NULL);
    if (!kernel)
        return call_conclude(SIM_E_INVALID_VALUE);
    if (function != sim_kernel_handle(kernel))
        return call_conclude(SIM_E_INVALID_HANDLE);
    return call_conclude(submit(kernel, stream, is_dependent));
}

int do_cuLaunchKernel(void *function, SIM_SHAPE, void *stream, void **arguments, void **extra)
{
    struct sim_device_launch parameters = {
        function,
        {{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes},
        stream,
        arguments};

    (void)extra;
    return launch(&parameters, function, stream, arguments, false);
}

int do_cuLaunchCooperativeKernel(void *function, SIM_SHAPE, void *stream, void **arguments)
{
    return do_cuLaunchKernel(function, SIM_SHAPE_NAMES, stream, arguments, NULL);
}

int do_cuLaunchKernelEx(const struct sim_launch_config *config, void *function, void **arguments,
                        void **extra)
{
    const void *parameters[] = {config, function, arguments, extra};
    bool is_dependent = false;

    for (unsigned i = 0; i < config->attribute_count; i++)
        is_dependent |=
            config->attributes[i].id == SIM_DEPENDENT_LAUNCH && config->attributes[i].value[0];
    return launch(parameters, function, config->stream, arguments, is_dependent);
}

int do_cuLaunchCooperativeKernelMultiDevice(struct sim_device_launch *launches, unsigned count,
                                            unsigned flags)
{
    if (count != 1 || flags) /* several devices at once are not simulated */
        return SIM_E_INVALID_VALUE;
    return launch(&launches, launches->function, launches->stream, launches->arguments, false);
}

int do_cuLaunchGridAsync(void *function, int width, int height, void *stream)
{
    if (width < 0 || height < 0)
        return SIM_E_INVALID_VALUE;
    return launch(&function, function, stream, NULL, false);
}

int do_cuLaunchGrid(void *function, int width, int height)
{
    return do_cuLaunchGridAsync(function, width, height, NULL);
}

int do_cuLaunch(void *function)
{
    return do_cuLaunchGrid(function, 1, 1);
}
