/* Stream capture, and the calls that would spoil one. */
#include "tests/sim/driver/gpu.h"

static _Thread_local int thread_mode = SIM_CAPTURE_GLOBAL;

static bool is_mode(int mode)
{
    return mode >= SIM_CAPTURE_GLOBAL && mode <= SIM_CAPTURE_RELAXED;
}

void forbid_during_capture(const char *cause)
{
    if (sim_hooks.captures)
        harm(cause);
}

void forbid_unless_relaxed(const char *cause)
{
    if (sim_hooks.global_captures && thread_mode != SIM_CAPTURE_RELAXED)
        harm(cause);
}

int capture_add(struct sim_stream *stream, struct sim_kernel *kernel)
{
    call_touches_graphs();
    notify_resource(CUPTI_GRAPH_NODE_CREATED);
    if (!kernel)
        sim_hooks.graphs_have_copies = true;
    /* A test may set `capturing` by itself, and then there is no graph. */
    if (kernel && stream->captured_graph)
        return sim_graph_add(stream->captured_graph, &kernel, 1);
    return SIM_OK;
}

int do_cuStreamBeginCapture_v2(void *stream, int mode)
{
    struct sim_stream *found;
    int result = is_mode(mode) ? stream_find(stream, &found) : SIM_E_INVALID_VALUE;

    if (result || found->capturing)
        return result ?: SIM_E_ILLEGAL_STATE;
    if (found == &context_if_current()->null_stream)
        return SIM_E_CAPTURE_UNSUPPORTED;
    found->captured_graph = graph_new();
    if (!found->captured_graph)
        return SIM_E_OUT_OF_MEMORY;
    found->capture_mode = mode;
    found->capturing = true;
    sim_hooks.captures++;
    sim_hooks.global_captures += mode == SIM_CAPTURE_GLOBAL;
    return SIM_OK;
}

int do_cuStreamEndCapture(void *stream, void **graph)
{
    struct sim_stream *found;
    int result = stream_find(stream, &found);

    if (result || !found->captured_graph)
        return result ?: SIM_E_ILLEGAL_STATE;
    *graph = found->captured_graph;
    found->captured_graph = NULL;
    found->capturing = false;
    sim_hooks.global_captures -= found->capture_mode == SIM_CAPTURE_GLOBAL;
    sim_hooks.captures--;
    return SIM_OK;
}

int do_cuStreamIsCapturing(void *stream, int *status)
{
    struct sim_stream *found;
    int result = stream_find(stream, &found);

    if (!result)
        *status = found->capturing;
    return result;
}

/* A capture's id is that of the graph it builds. The nodes at its end are not simulated. */
int do_cuStreamGetCaptureInfo_v3(void *stream, int *status, unsigned long long *id, void **graph,
                                 const void **nodes, const void **edges, size_t *count)
{
    struct sim_stream *found;
    int result = nodes || edges || count ? SIM_E_INVALID_VALUE : stream_find(stream, &found);

    if (result)
        return result;
    *status = found->capturing;
    *graph = found->captured_graph;
    *id = found->captured_graph ? graph_serial(found->captured_graph) : 0;
    return SIM_OK;
}

int do_cuThreadExchangeStreamCaptureMode(int *mode)
{
    int before = thread_mode;

    if (!is_mode(*mode))
        return SIM_E_INVALID_VALUE;
    thread_mode = *mode;
    *mode = before;
    return SIM_OK;
}
