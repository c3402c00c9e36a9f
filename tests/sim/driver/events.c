/*
 * Events. One takes 3 µs of its stream's time, and reaches an idle stream 3 µs sooner than a launch
 * does. So two round a kernel read 3 µs too much on a busy stream, and 6 µs on an idle one.
 */
#include "tests/sim/driver/gpu.h"

#define EVENT_NS 2200
#define NOISE_NS 500
#define EVENT_LATENCY_NS (LAUNCH_LATENCY_NS - 3000) /* on an idle stream, events read 3 us more */
#define SPOILS_CAPTURE "an event was read during a global stream capture"

enum {
    DISABLE_TIMING = 2
};

struct event {
    struct pooled pooled;
    struct context *context;
    uint32_t life; /* of the context, when the event was made */
    bool is_timed;
    struct horizon time; /* 0 until it is recorded */
};

static struct pool events = {.object_size = sizeof(struct event)};

static int check(const struct event *event)
{
    if (!event)
        return SIM_E_INVALID_HANDLE;
    if (!event->pooled.is_live)
        harm("an event was used after it was destroyed");
    if (event->life != event->context->life)
        harm("an event of a destroyed context was used");
    return SIM_OK;
}

static void stamp(struct event *event, uint64_t time)
{
    event->time.pending = sim_is_pending(time) ? time : 0;
    event->time.known_ns = sim_is_pending(time) ? 0 : time;
}

int do_cuEventCreate(void **event, unsigned flags)
{
    struct context *context;
    int result = context_current(&context);

    if (result)
        return result;

    struct event *made = pool_take(&events);
    if (!made)
        return SIM_E_OUT_OF_MEMORY;
    made->context = context;
    made->life = context->life;
    made->is_timed = !(flags & DISABLE_TIMING);
    stamp(made, 0);
    *event = made;
    return SIM_OK;
}

int do_cuEventDestroy_v2(void *event)
{
    int result = check(event);

    if (!result)
        pool_give(&events, event);
    return result;
}

int do_cuEventRecord(void *event, void *stream)
{
    struct event *own = event;
    struct sim_stream *found;
    bool is_a_tools = event != sim_intent()->event;
    int result = check(own) ?: stream_find(stream, &found);

    if (result)
        return result;
    if (own->context != sim_context((int)found->device))
        return SIM_E_INVALID_HANDLE;
    if (found->capturing && is_a_tools)
        harm("an event was recorded into a stream capture");
    if (found->capturing)
        return SIM_OK;
    if (!is_a_tools)
        POKE(found->tail, TAIL_OTHER);
    else if (PEEK(found->tail) == TAIL_KERNEL)
        POKE(found->tail, TAIL_KERNEL_AND_EVENT);
    sim_hooks.events_recorded += is_a_tools;

    uint64_t duration = (uint64_t)(EVENT_NS + NOISE_NS * stream_noise(found));
    stamp(own, schedule(found, now_ns() + EVENT_LATENCY_NS - duration, duration));
    return SIM_OK;
}

int do_cuCtxRecordEvent(void *context, void *event)
{
    struct event *own = event;
    int result = sim_device_of(context) < 0 ? SIM_E_INVALID_CONTEXT : check(own);

    if (result || own->context != context)
        return result ?: SIM_E_INVALID_HANDLE;
    forbid_during_capture("a context's work was recorded in an event during a stream capture");
    sim_hooks.events_recorded++;
    stamp(own, now_ns() + EVENT_LATENCY_NS);
    horizon_extend(&own->time, own->context->work.known_ns);
    horizon_extend(&own->time, own->context->work.pending);
    return SIM_OK;
}

int do_cuStreamWaitEvent(void *stream, void *event, unsigned flags)
{
    const struct event *own = event;
    struct sim_stream *found;
    int result = check(own) ?: stream_find(stream, &found);

    (void)flags;
    if (!result && !found->capturing)
        schedule(found, horizon_time(&own->time), 0);
    return result;
}

int do_cuEventQuery(void *event)
{
    const struct event *own = event;
    int result = check(own);

    if (result)
        return result;
    forbid_unless_relaxed(SPOILS_CAPTURE);
    return horizon_time(&own->time) > now_ns() ? SIM_E_NOT_READY : SIM_OK;
}

int do_cuEventSynchronize(void *event)
{
    const struct event *own = event;
    int result = do_cuEventQuery(event);

    if (result != SIM_E_NOT_READY)
        return result;
    wait_until(own->time.known_ns);
    wait_until(own->time.pending);
    return SIM_OK;
}

int do_cuEventElapsedTime(float *ms, void *start, void *end)
{
    const struct event *first = start, *last = end;
    int result = check(first) ?: check(last);

    if (result)
        return result;
    forbid_unless_relaxed(SPOILS_CAPTURE);

    uint64_t from = horizon_time(&first->time), to = horizon_time(&last->time);
    if (!from || !to || !first->is_timed || !last->is_timed || first->context != last->context)
        return SIM_E_INVALID_HANDLE;
    if (MAX(from, to) > now_ns())
        return SIM_E_NOT_READY;
    *ms = (float)((double)(int64_t)(to - from) / 1e6);
    return SIM_OK;
}

int do_cuEventElapsedTime_v2(float *ms, void *start, void *end)
{
    return do_cuEventElapsedTime(ms, start, end);
}
