/* Like cudart, it calls the driver only through a table of pointers that it has looked up. */
#include "tests/sim/runtime.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base.h"
#include "common/driver_abi.h"

/* By callback id. Atomic, since a tool may repoint them at any time. */
static void *_Atomic entry_points[CUPTI_CALL_LIMIT];
static void *_Atomic contexts[SIM_GPUS];

#define ENTRY_POINT(name, id) ((__typeof__(&(name)))entry_points[id])
#define DRIVER(name) ENTRY_POINT(name, SIM_CALL_##name)

static void look_up(const char *name, uint32_t id, uint64_t flags)
{
    const char *suffix = strstr(name, "_v");
    void *function = NULL;
    char base[64];

    snprintf(base, sizeof base, "%.*s", suffix ? (int)(suffix - name) : (int)strlen(name), name);
    DRIVER(cuGetProcAddress_v2)(base, &function, SIM_DRIVER_VERSION, flags, NULL);
    if (!function)
        harm("the runtime did not find an entry point");
    entry_points[id] = function;
}

static int use_device(uint32_t device)
{
    void *current = NULL, *wanted = device < SIM_GPUS ? contexts[device] : NULL;
    int result = wanted ? SIM_OK : DRIVER(cuDevicePrimaryCtxRetain)(&wanted, (int)device);

    if (result)
        return result;
    if (!contexts[device])
        contexts[device] = wanted;
    DRIVER(cuCtxGetCurrent)(&current);
    return current == wanted ? SIM_OK : DRIVER(cuCtxSetCurrent)(wanted);
}

/* For the NULL stream, that is the thread's device, or else device 0. */
static int use_device_of(const struct sim_stream *stream)
{
    int device = 0;

    if (!stream)
        DRIVER(cuCtxGetDevice)(&device);
    return use_device(stream ? stream->device : (uint32_t)device);
}

void sim_init(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);

    entry_points[SIM_CALL_cuGetProcAddress_v2] = dlsym(driver, "cuGetProcAddress_v2");
#define LOOK_UP(name, id, ...) look_up(#name, id, 0);
#define LOOK_UP_BOTH(name, id, kind, parameters, names, other_id)                                  \
    look_up(#name, id, 0);                                                                         \
    look_up(#name, other_id, SIM_LOOK_UP_PER_THREAD);
    SIM_ENTRY_POINTS(LOOK_UP, LOOK_UP_BOTH)
    DRIVER(cuInit)(0);
    use_device(0);
}

int sim_device_synchronize(uint32_t device)
{
    return use_device(device) ?: DRIVER(cuCtxSynchronize)();
}

int sim_device_reset(uint32_t device)
{
    if (device < SIM_GPUS)
        contexts[device] = NULL;
    return DRIVER(cuDevicePrimaryCtxReset_v2)((int)device);
}

int sim_unload_module(void)
{
    return use_device_of(NULL) ?: DRIVER(cuModuleUnload)(SIM_CUBIN);
}

int sim_stream_init(struct sim_stream *stream, uint32_t device, uint64_t seed)
{
    void *handle;

    sim_intent()->stream = stream;

    int result = use_device(device) ?: DRIVER(cuStreamCreate)(&handle, 1);
    sim_intent()->stream = NULL;
    stream->random = seed;
    return result;
}

int sim_stream_destroy(struct sim_stream *stream)
{
    sim_intent()->stream = stream;

    int result = DRIVER(cuStreamDestroy_v2)(stream);
    sim_intent()->stream = NULL;
    return result;
}

int sim_stream_synchronize(struct sim_stream *stream)
{
    return use_device_of(stream) ?: DRIVER(cuStreamSynchronize)(stream);
}

int sim_stream_follow(struct sim_stream *stream, struct sim_stream *other)
{
    void *event = NULL;
    int result = use_device_of(other) ?: DRIVER(cuEventCreate)(&event, 0);

    if (result)
        return result;
    sim_intent()->event = event;
    result = DRIVER(cuEventRecord)(event, other);
    sim_intent()->event = NULL;
    result = result ?: use_device_of(stream);
    result = result ?: DRIVER(cuStreamWaitEvent)(stream, event, 0);
    DRIVER(cuEventDestroy_v2)(event);
    return result;
}

int sim_allocate(uint64_t *address, size_t bytes, bool is_async)
{
    return use_device_of(NULL)
               ?: is_async ? DRIVER(cuMemAllocAsync)(address, bytes, NULL)
                           : DRIVER(cuMemAlloc_v2)(address, bytes);
}

int sim_allocate_rows(uint64_t *address, size_t width, size_t height)
{
    return use_device_of(NULL)
               ?: DRIVER(cuMemAllocPitch_v2)(address, &(size_t){0}, width, height, 4);
}

int sim_free(uint64_t address, bool is_async)
{
    return is_async ? DRIVER(cuMemFreeAsync)(address, NULL) : DRIVER(cuMemFree_v2)(address);
}

int sim_create(uint64_t *handle, size_t bytes, int device)
{
    const int on_host = 3;
    struct driver_allocation_properties properties = {
        .type = 1,
        .location_type = device < 0 ? on_host : DRIVER_LOCATION_DEVICE,
        .location_id = MAX(device, 0)};

    return DRIVER(cuMemCreate)(handle, bytes, &properties, 0);
}

int sim_retain(uint64_t *handle, uint64_t address)
{
    return DRIVER(cuMemRetainAllocationHandle)(handle, (void *)address);
}

int sim_release_handle(uint64_t handle)
{
    return DRIVER(cuMemRelease)(handle);
}

int sim_map(uint64_t address, size_t bytes, uint64_t handle)
{
    return DRIVER(cuMemMap)(address, bytes, 0, handle, 0);
}

int sim_unmap(uint64_t address, size_t bytes)
{
    return DRIVER(cuMemUnmap)(address, bytes);
}

size_t sim_used_bytes(void)
{
    size_t available = 0, total = 0;

    if (!use_device_of(NULL))
        DRIVER(cuMemGetInfo_v2)(&available, &total);
    return total - available;
}

int sim_copy(struct sim_stream *stream, uint64_t bytes, bool is_pageable)
{
    const void *from = is_pageable ? "pageable" : SIM_PINNED;

    return use_device_of(stream) ?: DRIVER(cuMemcpyHtoDAsync_v2)(0, from, bytes, stream);
}

static void enter(struct sim_call *call, const struct sim_route *route, struct sim_kernel *kernel)
{
    call->domain = CUPTI_RUNTIME;
    call->id = route->runtime;
    call->result = route->result;
    *sim_intent() = (struct sim_intent){call, kernel, .launch_result = route->result};
    sim_notify(call, CUPTI_ENTER);
}

static int leave(struct sim_call *call)
{
    sim_notify(call, CUPTI_EXIT);
    *sim_intent() = (struct sim_intent){0};
    return call->result;
}

static int call_launch(uint32_t id, const struct sim_launch_config *config,
                       struct sim_kernel *kernel)
{
    void *function = sim_kernel_handle(kernel), *stream = config->stream, *arguments[] = {&kernel};
    const __u32 *grid = config->geometry.grid, *block = config->geometry.block;

#define SHAPE grid[0], grid[1], grid[2], block[0], block[1], block[2], config->geometry.shared_bytes
    switch (id) {
    case SIM_CALL_cuLaunchKernel:
    case SIM_CALL_cuLaunchKernel_ptsz:
        return ENTRY_POINT(cuLaunchKernel, id)(function, SHAPE, stream, arguments, NULL);
    case SIM_CALL_cuLaunchCooperativeKernel:
    case SIM_CALL_cuLaunchCooperativeKernel_ptsz:
        return ENTRY_POINT(cuLaunchCooperativeKernel, id)(function, SHAPE, stream, arguments);
    case SIM_CALL_cuLaunchKernelEx:
    case SIM_CALL_cuLaunchKernelEx_ptsz:
        return ENTRY_POINT(cuLaunchKernelEx, id)(config, function, arguments, NULL);
    case SIM_CALL_cuLaunch:
        return DRIVER(cuLaunch)(function);
    case SIM_CALL_cuLaunchGrid:
        return DRIVER(cuLaunchGrid)(function, (int)grid[0], (int)grid[1]);
    case SIM_CALL_cuLaunchGridAsync:
        return DRIVER(cuLaunchGridAsync)(function, (int)grid[0], (int)grid[1], stream);
    case SIM_CALL_cuLaunchCooperativeKernelMultiDevice:
        return DRIVER(cuLaunchCooperativeKernelMultiDevice)(
            &(struct sim_device_launch){function, config->geometry, stream, arguments}, 1, 0);
    default:
        return SIM_E_INVALID_VALUE;
    }
}

static int launch(const struct sim_launch_config *config, struct sim_kernel *kernel,
                  const struct sim_route *route)
{
    struct sim_call call = {
        .data = {.function = "cudaLaunchKernel", .parameters = config, .symbol = kernel->symbol}};
    int result = use_device_of(config->stream);

    if (result)
        return result;
    enter(&call, route, kernel);
    if (route->driver)
        call.result = call_launch(route->driver, config, kernel);
    return leave(&call);
}

int sim_launch(struct sim_stream *stream, struct sim_kernel *kernel, const struct sim_route *route)
{
    return launch(&(struct sim_launch_config){kernel->geometry, .stream = stream}, kernel, route);
}

int sim_launch_dependent(struct sim_stream *stream, struct sim_kernel *kernel)
{
    static const struct sim_launch_attribute dependent = {SIM_DEPENDENT_LAUNCH, .value = {1}};
    static const struct sim_route route = {430, SIM_CALL_cuLaunchKernelEx, 0};

    return launch(&(struct sim_launch_config){kernel->geometry, stream, &dependent, 1}, kernel,
                  &route);
}

int sim_capture(struct sim_stream *stream, bool begins)
{
    void *graph = NULL;
    int result = use_device_of(stream);

    if (result || begins)
        return result ?: DRIVER(cuStreamBeginCapture_v2)(stream, SIM_CAPTURE_GLOBAL);
    return DRIVER(cuStreamEndCapture)(stream, &graph) ?: DRIVER(cuGraphDestroy)(graph);
}

static int instantiate(struct sim_graph *graph, void *source)
{
    int result = DRIVER(cuGraphInstantiateWithFlags)(&graph->executable, source, 0);

    graph->id = result ? 0 : sim_graph_id(graph->executable);
    DRIVER(cuGraphDestroy)(source);
    return result;
}

int sim_graph_init_captured(struct sim_graph *graph, struct sim_stream *stream)
{
    void *source = NULL;
    int result = use_device_of(stream) ?: DRIVER(cuStreamEndCapture)(stream, &source);

    return result ?: instantiate(graph, source);
}

static int build(void **source, struct sim_kernel **nodes, uint32_t node_count)
{
    int result = use_device_of(NULL) ?: DRIVER(cuGraphCreate)(source, 0);

    return result ?: sim_graph_add(*source, nodes, node_count);
}

int sim_graph_init(struct sim_graph *graph, struct sim_kernel **nodes, uint32_t node_count)
{
    void *source = NULL;

    return build(&source, nodes, node_count) ?: instantiate(graph, source);
}

int sim_graph_update(struct sim_graph *graph, struct sim_kernel **nodes, uint32_t node_count)
{
    struct sim_update_result outcome;
    void *source = NULL;
    int result = build(&source, nodes, node_count);

    result = result ?: DRIVER(cuGraphExecUpdate_v2)(graph->executable, source, &outcome);
    DRIVER(cuGraphDestroy)(source);
    return result;
}

int sim_graph_destroy(struct sim_graph *graph)
{
    void *executable = graph->executable;

    graph->executable = NULL;
    return DRIVER(cuGraphExecDestroy)(executable);
}

int sim_launch_graph(struct sim_stream *stream, struct sim_graph *graph,
                     const struct sim_route *route)
{
    void *parameters[] = {graph->executable, stream};
    struct sim_call call = {.data = {.function = "cudaGraphLaunch", .parameters = parameters}};
    int result = use_device_of(stream);

    if (result)
        return result;
    enter(&call, route, NULL);
    if (route->driver == SIM_CALL_cuGraphLaunch || route->driver == SIM_CALL_cuGraphLaunch_ptsz)
        call.result = ENTRY_POINT(cuGraphLaunch, route->driver)(graph->executable, stream);
    return leave(&call);
}

int sim_profiler(bool starts)
{
    return starts ? DRIVER(cuProfilerStart)() : DRIVER(cuProfilerStop)();
}
