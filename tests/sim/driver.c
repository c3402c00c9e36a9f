#include "tests/sim/driver.h"

#include <dlfcn.h>
#include <gputap/timeline.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base.h"
#include "common/hash.h"

#define LAUNCH_LATENCY_NS (5 * NS_PER_US)

enum {
#define CALL_ID(id, name) CALL_##name = (id),
    SIM_HOST_CALLS(CALL_ID)
};

struct sim_hooks sim_hooks;

static _Atomic uint32_t next_correlation_id = 1, next_graph_id = 1;

/* One call, as its callbacks see it. */
struct call {
    struct cupti_call data;
    bool has_id;
    int result;
};

uint64_t sim_setting(const char *name, uint64_t fallback)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 0) : fallback;
}

/* Unless told otherwise, the agent should find the simulated CUPTI, which lies beside this. */
static void offer_simulated_cupti(void)
{
    char directory[PATH_MAX];
    Dl_info self;

    if (!dladdr(&sim_hooks, &self) || !realpath(self.dli_fname, directory))
        return;
    *strrchr(directory, '/') = '\0';
    setenv("GPUTAP_CUPTI_PATH", directory, 0);
}

static void notify_resource(uint32_t id);

void sim_init(void)
{
    offer_simulated_cupti();
    next_correlation_id = (uint32_t)sim_setting("SIM_FIRST_ID", 1);

    const char *path = getenv("CUDA_INJECTION64_PATH");
    if (!path || !*path)
        return;
    void *library = dlopen(path, RTLD_NOW);
    int (*initialize)(void) = library ? dlsym(library, "InitializeInjection") : NULL;
    if (!initialize)
        fprintf(stderr, "simulated driver: CUDA_INJECTION64_PATH: %s\n", dlerror());
    else if (initialize() != 1)
        fprintf(stderr, "simulated driver: InitializeInjection failed\n");
    sim_hooks.is_initialized = true;
    notify_resource(CUPTI_CONTEXT_CREATED);
    sim_hooks.has_module = true;
    notify_resource(CUPTI_MODULE_LOADED);
}

static bool is_enabled(enum cupti_domain domain, uint32_t id)
{
    return id && atomic_load_explicit(&sim_hooks.enabled[domain][id], memory_order_acquire);
}

static uint32_t id_of(struct call *call)
{
    if (!call->has_id)
        call->data.correlation_id = next_correlation_id++;
    call->has_id = true;
    return call->data.correlation_id;
}

/* Each callback is decided by itself, so one that is turned on mid-call has an exit and no entry.
 */
static void notify(struct call *call, enum cupti_domain domain, uint32_t id, uint32_t site)
{
    if (!is_enabled(domain, id))
        return;
    id_of(call);
    call->data.site = site;
    call->data.result = site == CUPTI_EXIT ? &call->result : NULL;
    sim_hooks.callback(NULL, domain, id, &call->data);
}

static void notify_resource(uint32_t id)
{
    static const struct cupti_module module = {1, sizeof SIM_CUBIN, SIM_CUBIN};

    if (is_enabled(CUPTI_RESOURCE, id))
        sim_hooks.callback(NULL, CUPTI_RESOURCE, id,
                           &(struct cupti_resource){&sim_hooks, NULL, &module});
}

static void enter(struct call *call, const struct sim_route *route)
{
    call->result = route->result;
    call->data.context_id = 1;
    notify(call, CUPTI_RUNTIME, route->runtime, CUPTI_ENTER);
    notify(call, CUPTI_DRIVER, route->driver, CUPTI_ENTER);
}

static int leave(struct call *call, const struct sim_route *route)
{
    notify(call, CUPTI_DRIVER, route->driver, CUPTI_EXIT);
    notify(call, CUPTI_RUNTIME, route->runtime, CUPTI_EXIT);
    return call->result;
}

/* Read once: with a reading for each record, operations that follow each other would overlap. */
static uint64_t wall_clock_offset;

__attribute__((constructor)) static void read_wall_clock_offset(void)
{
    wall_clock_offset = clock_ns(CLOCK_REALTIME) - now_ns();
}

/* `record` is NULL when the kernel is not traced. */
static void run(struct sim_stream *stream, struct sim_kernel *kernel, struct cupti_kernel *record)
{
    double spread = kernel->jitter * (2 * random_unit(&stream->random) - 1);
    uint64_t duration = (uint64_t)((double)kernel->mean_ns * (1 + spread));

    stream->busy_until_ns += duration;
    kernel->launches++;
    kernel->gpu_ns += duration;

    void (*on_run)(const struct sim_kernel *, uint64_t) = sim_hooks.run;
    if (on_run)
        on_run(kernel, duration);
    if (!record)
        return;
    record->kind = CUPTI_KIND_CONCURRENT_KERNEL;
    record->end = stream->busy_until_ns + wall_clock_offset;
    record->start = record->end - duration;
    record->name = kernel->name;
    record->device = stream->device;
    record->stream = stream->id;
    record->registers = 32;
    record->dynamic_shared_bytes = kernel->geometry.shared_bytes;
    memcpy(record->grid, kernel->geometry.grid, sizeof record->grid);
    memcpy(record->block, kernel->geometry.block, sizeof record->block);
    sim_hooks.record(
        &(union sim_record){.queued = {*record, .channel = {stream->id % SIM_QUEUES, 1}}},
        stream->busy_until_ns);
    record->graph_node_id++;
}

static void submit(struct sim_stream *stream)
{
    uint64_t earliest = now_ns() + LAUNCH_LATENCY_NS;
    stream->busy_until_ns = MAX(stream->busy_until_ns, earliest);
}

static void wait_for(const struct sim_stream *stream)
{
    uint64_t now = now_ns();

    if (stream->busy_until_ns > now)
        sleep_ns(stream->busy_until_ns - now);
}

int sim_launch(struct sim_stream *stream, struct sim_kernel *kernel, const struct sim_route *route)
{
    /* A function's handle is its name's address, so one kernel may have several shapes. */
    struct cupti_kernel_parameters plain = {(void *)kernel->name, kernel->geometry};
    struct cupti_kernel_ex_parameters extended = {&kernel->geometry, plain.function};
    bool is_extended = route->driver == 652 || route->driver == 653;
    struct call call = {.data = {.function = "cudaLaunchKernel",
                                 .parameters = is_extended ? (void *)&extended : &plain,
                                 .symbol = kernel->symbol}};

    enter(&call, route);

    if (!route->result && stream->capturing) {
        notify_resource(CUPTI_GRAPH_NODE_CREATED);
    } else if (!route->result) {
        submit(stream);
        if (sim_hooks.traced[CUPTI_KIND_CONCURRENT_KERNEL])
            run(stream, kernel, &(struct cupti_kernel){.correlation_id = id_of(&call)});
        else
            run(stream, kernel, NULL);
    }
    return leave(&call, route);
}

static void replay_copy(const struct sim_graph *graph, bool are_kernels_traced)
{
    struct cupti_copy copy = {
        .head = {CUPTI_KIND_COPY, .from = CUPTI_MEMORY_DEVICE, .to = CUPTI_MEMORY_DEVICE},
        .tail.graph_id = graph->id};

    if (sim_hooks.traced[CUPTI_KIND_COPY])
        sim_hooks.record(&(union sim_record){.copy = copy}, 0);
    else
        sim_hooks.leaking_replays += are_kernels_traced;
}

static void replay(struct sim_stream *stream, struct sim_graph *graph, struct call *call)
{
    struct cupti_kernel record = {.graph_id = graph->id,
                                  .graph_node_id = (uint64_t)graph->id << 32};
    bool traced = sim_hooks.traced[CUPTI_KIND_CONCURRENT_KERNEL];

    if (sim_hooks.graphs_have_copies)
        replay_copy(graph, traced);
    if (traced)
        record.correlation_id = id_of(call);
    submit(stream);
    for (uint32_t i = 0; i < graph->node_count; i++)
        run(stream, graph->nodes[i], traced ? &record : NULL);
    /* As on a GPU: an untraced replay overwrites the unread end times of the last traced one. */
    if (!traced && graph->has_last_traced)
        sim_hooks.overwrite(graph->last_traced, stream->busy_until_ns + wall_clock_offset);
    graph->has_last_traced = traced;
    graph->last_traced = record.correlation_id;
}

int sim_launch_graph(struct sim_stream *stream, struct sim_graph *graph,
                     const struct sim_route *route)
{
    struct cupti_graph_parameters parameters = {graph};
    struct call call = {.data = {.function = "cudaGraphLaunch", .parameters = &parameters}};

    enter(&call, route);

    if (!route->result)
        replay(stream, graph, &call);
    return leave(&call, route);
}

void sim_copy(struct sim_stream *stream, uint64_t bytes, bool is_pageable)
{
    const struct sim_route route = {.driver = CALL_cuMemcpyHtoDAsync_v2};
    uint64_t duration = bytes / (is_pageable ? 10 : 50) + 1;
    struct call call = {.data.function = "cuMemcpyHtoDAsync_v2"};

    if (stream->capturing) {
        notify_resource(CUPTI_GRAPH_NODE_CREATED);
        sim_hooks.graphs_have_copies = true;
        return;
    }
    enter(&call, &route);
    sim_hooks.copy_calls++;
    submit(stream);
    stream->busy_until_ns += duration;
    if (sim_hooks.traced[CUPTI_KIND_COPY]) {
        uint64_t end = stream->busy_until_ns + wall_clock_offset;
        struct cupti_copy copy = {
            .head = {CUPTI_KIND_COPY,
                     .from = is_pageable ? CUPTI_MEMORY_PAGEABLE : CUPTI_MEMORY_PINNED,
                     .to = CUPTI_MEMORY_DEVICE, .bytes = bytes, .start = end - duration, .end = end,
                     .device = stream->device, .stream = stream->id},
            .correlation_id = id_of(&call),
            .tail.channel = {SIM_QUEUES, CUPTI_CHANNEL_COPY}};
        sim_hooks.record(&(union sim_record){.copy = copy}, stream->busy_until_ns);
    }
    if (is_pageable)
        wait_for(stream);
    sim_hooks.copy_calls--;

    leave(&call, &route);
}

int sim_are_copies_traced(void)
{
    return sim_hooks.traced[CUPTI_KIND_COPY];
}

int sim_leaking_replays(void)
{
    return sim_hooks.leaking_replays;
}

/* Handles of streams and events are addresses of streams. */
#define HOST_CALL(name, ...) host_call(CALL_##name, #name, __VA_ARGS__)
static void host_call(uint32_t id, const char *name, const void *first, const void *second)
{
    const void *parameters[] = {first, second};
    struct call call = {.data = {.function = name, .parameters = parameters}};

    enter(&call, &(struct sim_route){.driver = id});
    if (id == CALL_cuStreamSynchronize)
        wait_for(first);
    leave(&call, &(struct sim_route){.driver = id});
}

void sim_capture(struct sim_stream *stream, bool begins)
{
    if (begins)
        HOST_CALL(cuStreamBeginCapture_v2, stream, NULL);
    stream->capturing = begins;
    sim_hooks.captures += begins ? 1 : -1;
    if (!begins)
        HOST_CALL(cuStreamEndCapture, stream, NULL);
}

void sim_stream_follow(struct sim_stream *stream, const struct sim_stream *other)
{
    HOST_CALL(cuEventRecord, other, other);
    HOST_CALL(cuStreamWaitEvent, stream, other);
    stream->busy_until_ns = MAX(stream->busy_until_ns, other->busy_until_ns);
}

void sim_describe_stream(uint32_t id)
{
    if (sim_hooks.traced[CUPTI_KIND_STREAM])
        sim_hooks.record(&(union sim_record){.stream = {CUPTI_KIND_STREAM, 1, id, 0,
                                                        GPUTAP_STREAM_NON_BLOCKING}},
                         0);
}

void sim_stream_init(struct sim_stream *stream, uint32_t device, uint64_t seed)
{
    *stream = (struct sim_stream){
        .id = SIM_FIRST_STREAM + sim_hooks.streams++, .device = device, .random = seed};
    sim_describe_stream(stream->id);
}

void sim_stream_synchronize(const struct sim_stream *stream)
{
    HOST_CALL(cuStreamSynchronize, stream, NULL);
}

void sim_graph_init(struct sim_graph *graph, struct sim_kernel **nodes, uint32_t node_count)
{
    *graph = (struct sim_graph){.id = next_graph_id++, .nodes = nodes, .node_count = node_count};
    sim_hooks.graph_made_ns = now_ns();
}

int cuGraphCreate(void **graph, unsigned flags)
{
    (void)flags;
    *graph = calloc(1, sizeof(struct sim_graph));
    if (!*graph)
        return ENOMEM;
    ((struct sim_graph *)*graph)->id = next_graph_id++;
    return 0;
}

int cuGraphDestroy(void *graph)
{
    free(graph);
    return 0;
}

void sim_unload_module(void)
{
    notify_resource(CUPTI_MODULE_UNLOADING);
}
