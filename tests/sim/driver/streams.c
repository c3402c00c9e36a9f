/* Streams, and the copies on them. */
#include <gputap/timeline.h>
#include <stdlib.h>

#include "tests/sim/driver/gpu.h"

#define LEGACY_STREAM ((void *)1)
#define PER_THREAD_STREAM ((void *)2)
#define DESTROYED_ID 0xdead57eaU
#define RESOURCE_MULTIPROCESSORS 1
#define MULTIPROCESSORS_WORD 24 /* of a CUdevResource */

void add_record(const union sim_record *record, uint64_t done_ns)
{
    void (*add)(const union sim_record *, uint64_t) = sim_hooks.record;

    if (add)
        add(record, done_ns);
}

void sim_describe_stream(uint32_t id)
{
    if (sim_hooks.traced[CUPTI_KIND_STREAM])
        add_record(&(union sim_record){.stream = {CUPTI_KIND_STREAM, 1, id, 0,
                                                  GPUTAP_STREAM_NON_BLOCKING}},
                   0);
}

RARE static void name_stream(struct sim_stream *stream, const struct context *context)
{
    driver_lock();

    bool is_new = !stream->id;
    if (is_new) {
        stream->device = (uint32_t)sim_device_of(context);
        stream->id = SIM_FIRST_STREAM + sim_hooks.streams++;
    }
    driver_unlock();
    if (is_new)
        sim_describe_stream(stream->id);
}

/* The default streams take their ids when they are first used. */
static struct sim_stream *resolve(void *handle, bool is_per_thread)
{
    static _Thread_local struct sim_stream own[SIM_GPUS];

    if (handle && handle != LEGACY_STREAM && handle != PER_THREAD_STREAM)
        return handle;

    struct context *context = context_if_current();
    if (!context)
        return NULL;

    bool is_own = handle ? handle == PER_THREAD_STREAM : is_per_thread;
    struct sim_stream *stream = is_own ? &own[sim_device_of(context)] : &context->null_stream;
    if (!stream->id)
        name_stream(stream, context);
    return stream;
}

int stream_find(void *handle, struct sim_stream **stream)
{
    struct context *context;
    int result = context_current(&context);

    *stream = result ? NULL : resolve(handle, call_is_per_thread());
    return *stream ? SIM_OK : result ?: SIM_E_INVALID_CONTEXT;
}

uint32_t sim_stream_id(void *stream, bool is_per_thread)
{
    const struct sim_stream *found = resolve(stream, is_per_thread);

    return found ? found->id : 0;
}

int do_cuStreamCreate(void **stream, unsigned flags)
{
    struct context *context;
    int result = flags > 1 ? SIM_E_INVALID_VALUE : context_current(&context);

    if (result)
        return result;

    struct sim_stream *made = sim_intent()->stream ?: malloc(sizeof *made);
    if (!made)
        return SIM_E_OUT_OF_MEMORY;
    *made = (struct sim_stream){0};
    name_stream(made, context);
    *stream = made;
    return SIM_OK;
}

/* The memory of the runtime's streams is the program's. */
int do_cuStreamDestroy_v2(void *stream)
{
    if (!stream || stream == LEGACY_STREAM || stream == PER_THREAD_STREAM)
        return SIM_E_INVALID_HANDLE;
    ((struct sim_stream *)stream)->id = DESTROYED_ID;
    if (stream != sim_intent()->stream)
        free(stream);
    return SIM_OK;
}

/* As on a GPU, it is not the number that CUPTI gives once that has been in the process. */
int do_cuStreamGetId(void *stream, unsigned long long *id)
{
    struct sim_stream *found;
    int result = stream_find(stream, &found);

    if (!result)
        *id = found->id + (sim_hooks.cupti_starts > 0);
    return result;
}

int do_cuStreamGetCtx(void *stream, void **context)
{
    struct sim_stream *found;
    int result = stream_find(stream, &found);

    if (!result)
        *context = sim_context((int)found->device);
    return result;
}

/* A simulated green context has one stream, which stands for it. */
int do_cuStreamGetGreenCtx(void *stream, void **green)
{
    bool is_default = !stream || stream == LEGACY_STREAM || stream == PER_THREAD_STREAM;

    *green = !is_default && ((const struct sim_stream *)stream)->partition ? stream : NULL;
    return SIM_OK;
}

int do_cuGreenCtxGetDevResource(void *green, unsigned *resource, int type)
{
    if (!green || type != RESOURCE_MULTIPROCESSORS)
        return SIM_E_INVALID_VALUE;
    resource[0] = RESOURCE_MULTIPROCESSORS;
    resource[MULTIPROCESSORS_WORD] = ((const struct sim_stream *)green)->partition;
    return SIM_OK;
}

int do_cuStreamQuery(void *stream)
{
    struct sim_stream *found;
    int result = stream_find(stream, &found);

    if (!result && (found->captured_graph || found->id == DESTROYED_ID))
        harm("a stream was queried while it was capturing, or after it was destroyed");
    if (result || found->capturing)
        return result ?: SIM_E_CAPTURE_UNSUPPORTED;
    return sim_settle(found->busy_until_ns) > now_ns() ? SIM_E_NOT_READY : SIM_OK;
}

int do_cuStreamSynchronize(void *stream)
{
    struct sim_stream *found;
    int result = stream_find(stream, &found);

    if (result || found->capturing)
        return result ?: SIM_E_CAPTURE_UNSUPPORTED;
    wait_until(found->busy_until_ns);
    POKE(found->tail, TAIL_OTHER);
    return SIM_OK;
}

int do_cuMemcpyHtoDAsync_v2(uint64_t to, const void *from, size_t bytes, void *stream)
{
    bool is_pageable = from != SIM_PINNED;
    uint64_t duration = bytes / (is_pageable ? 10 : 50) + 1;
    struct sim_stream *found;
    int result = stream_find(stream, &found);

    (void)to;
    if (result || found->capturing)
        return result ?: capture_add(found, NULL);
    sim_hooks.copy_calls++;
    POKE(found->tail, TAIL_OTHER);

    uint64_t done = schedule(found, now_ns() + LAUNCH_LATENCY_NS, duration);
    if (sim_hooks.traced[CUPTI_KIND_COPY]) {
        uint64_t end = sim_wall_time(done);
        struct cupti_copy copy = {
            .head = {CUPTI_KIND_COPY,
                     .from = is_pageable ? CUPTI_MEMORY_PAGEABLE : CUPTI_MEMORY_PINNED,
                     .to = CUPTI_MEMORY_DEVICE, .bytes = bytes, .start = end - duration, .end = end,
                     .device = found->device, .stream = found->id},
            .correlation_id = call_correlation_id(),
            .tail.channel = {SIM_QUEUES, CUPTI_CHANNEL_COPY}};
        add_record(&(union sim_record){.copy = copy}, done);
    }
    if (is_pageable)
        wait_until(done);
    sim_hooks.copy_calls--;
    return SIM_OK;
}
