/* Graphs and their executables, which are both lists of kernels. */
#include <stdlib.h>
#include <string.h>

#include "tests/sim/driver/gpu.h"

enum {
    TOPOLOGY_CHANGED = 2
};

struct graph {
    struct pooled pooled;
    _Atomic uint32_t id;
    uint32_t node_count;
    uint64_t serial; /* unlike the handle, it is never used again */
    struct sim_kernel **nodes;
    bool is_executable, has_lent_id;
    bool has_last_traced;
    uint32_t last_traced; /* the correlation id of its last traced replay, if that is not spoilt */
};

static struct pool graphs = {.object_size = sizeof(struct graph)};
static struct pool executables = {.object_size = sizeof(struct graph)};
static _Atomic uint32_t next_id = 1;

static bool is_valid(const struct graph *graph, bool is_executable)
{
    return graph && graph->pooled.is_live && graph->is_executable == is_executable;
}

uint64_t graph_serial(const void *graph)
{
    return ((const struct graph *)graph)->serial;
}

static struct graph *take(struct pool *pool)
{
    static _Atomic uint64_t taken;
    struct graph *graph = pool_take(pool);

    if (graph) {
        graph->id = graph->node_count = 0;
        graph->serial = ++taken;
        graph->has_lent_id = graph->has_last_traced = false;
        graph->is_executable = pool == &executables;
    }
    return graph;
}

static int destroy(struct pool *pool, struct graph *graph)
{
    if (!is_valid(graph, pool == &executables))
        return SIM_E_INVALID_VALUE;
    free(graph->nodes);
    graph->nodes = NULL;
    pool_give(pool, &graph->pooled);
    return SIM_OK;
}

void *graph_new(void)
{
    return take(&graphs);
}

uint32_t sim_graph_id(void *graph)
{
    struct graph *found = graph;

    if (!found || !found->pooled.is_live)
        return 0;
    if (!found->id)
        found->id = next_id++;
    return found->id;
}

int sim_graph_add(void *graph, struct sim_kernel *const *nodes, uint32_t count)
{
    struct graph *to = graph;

    if (!count)
        return SIM_OK;

    struct sim_kernel **all =
        reallocarray(to->nodes, to->node_count + count, sizeof(struct sim_kernel *));
    if (!all)
        return SIM_E_OUT_OF_MEMORY;
    memcpy(all + to->node_count, nodes, count * sizeof(struct sim_kernel *));
    to->nodes = all;
    to->node_count += count;
    return SIM_OK;
}

int do_cuGraphCreate(void **graph, unsigned flags)
{
    if (flags)
        return SIM_E_INVALID_VALUE;
    *graph = graph_new();
    return sim_graph_id(*graph) ? SIM_OK : SIM_E_OUT_OF_MEMORY;
}

int do_cuGraphDestroy(void *graph)
{
    return destroy(&graphs, graph);
}

/* A graph's first executable shares its id, so that a program's graphs count 1, 2, 3. */
int do_cuGraphInstantiateWithFlags(void **executable, void *graph, unsigned long long flags)
{
    struct graph *source = graph;
    struct context *context;
    int result = is_valid(source, false) ? context_current(&context) : SIM_E_INVALID_VALUE;

    (void)flags;
    if (result)
        return result;

    struct graph *made = take(&executables);
    if (!made || sim_graph_add(made, source->nodes, source->node_count)) {
        destroy(&executables, made);
        return SIM_E_OUT_OF_MEMORY;
    }
    made->id = source->has_lent_id ? next_id++ : sim_graph_id(source);
    source->has_lent_id = true;
    *executable = made;
    return SIM_OK;
}

int do_cuGraphExecUpdate_v2(void *executable, void *graph, struct sim_update_result *outcome)
{
    struct graph *to = executable, *from = graph;

    if (!is_valid(to, true) || !is_valid(from, false))
        return SIM_E_INVALID_VALUE;
    *outcome = (struct sim_update_result){
        .result = to->node_count == from->node_count ? 0 : TOPOLOGY_CHANGED};
    if (outcome->result)
        return SIM_E_UPDATE_FAILURE;
    for (uint32_t i = 0; i < to->node_count; i++)
        to->nodes[i] = from->nodes[i];
    return SIM_OK;
}

/* A node's handle is its kernel. */
int do_cuGraphGetNodes(void *graph, void **nodes, size_t *count)
{
    const struct graph *found = graph;

    if (!is_valid(found, false))
        return SIM_E_INVALID_VALUE;
    *count = nodes ? MIN(*count, found->node_count) : found->node_count;
    for (size_t i = 0; nodes && i < *count; i++)
        nodes[i] = found->nodes[i];
    return SIM_OK;
}

int do_cuGraphNodeGetType(void *node, int *type)
{
    *type = 0; /* a kernel */
    return node ? SIM_OK : SIM_E_INVALID_VALUE;
}

int do_cuGraphKernelNodeGetParams_v2(void *node, struct sim_kernel_node *kernel)
{
    *kernel = (struct sim_kernel_node){.function = sim_kernel_handle(node),
                                       .geometry = ((struct sim_kernel *)node)->geometry};
    return SIM_OK;
}

int do_cuGraphExecDestroy(void *executable)
{
    return destroy(&executables, executable);
}

static void replay_copy(const struct graph *graph, bool are_kernels_traced)
{
    struct cupti_copy copy = {
        .head = {CUPTI_KIND_COPY, .from = CUPTI_MEMORY_DEVICE, .to = CUPTI_MEMORY_DEVICE},
        .tail.graph_id = graph->id};

    if (sim_hooks.traced[CUPTI_KIND_COPY])
        add_record(&(union sim_record){.copy = copy}, 0);
    else
        sim_hooks.leaking_replays += are_kernels_traced;
}

static void replay(struct sim_stream *stream, struct graph *graph)
{
    struct cupti_kernel record = {.graph_id = graph->id,
                                  .graph_node_id = (uint64_t)graph->id << 32};
    bool traced = sim_hooks.traced[CUPTI_KIND_CONCURRENT_KERNEL];
    void (*overwrite)(uint32_t, uint64_t) = sim_hooks.overwrite;

    if (sim_hooks.graphs_have_copies)
        replay_copy(graph, traced);
    if (traced)
        record.correlation_id = call_correlation_id();

    uint64_t end = now_ns() + LAUNCH_LATENCY_NS;
    for (uint32_t i = 0; i < graph->node_count; i++)
        end = kernel_run(stream, graph->nodes[i], end, false, traced ? &record : NULL);
    /* As on a GPU: an untraced replay overwrites the unread end times of the last traced one. */
    if (!traced && graph->has_last_traced && overwrite)
        overwrite(graph->last_traced, sim_wall_time(end));
    graph->has_last_traced = traced;
    graph->last_traced = record.correlation_id;
}

int do_cuGraphLaunch(void *executable, void *stream)
{
    struct sim_stream *found;
    int result = sim_intent()->launch_result ?: stream_find(stream, &found);

    if (result || found->capturing)
        return result ?: SIM_E_CAPTURE_UNSUPPORTED;
    if (!is_valid(executable, true))
        return SIM_E_INVALID_VALUE;
    POKE(found->tail, TAIL_OTHER);
    schedule_note_launch();
    replay(found, executable);
    return SIM_OK;
}
