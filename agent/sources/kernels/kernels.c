#include "agent/sources/kernels/kernels.h"

#include "agent/base/log.h"
#include "agent/base/options.h"
#include "agent/cupti/callbacks.h"
#include "agent/cupti/tracing.h"
#include "agent/sources/kernels/counts.h"
#include "agent/sources/kernels/filter.h"
#include "agent/sources/kernels/sampler.h"
#include "agent/sources/kernels/state.h"
#include "common/hash.h"

#define SWEEP_NS (190 * NS_PER_MS)

static bool is_wanted(const struct requests *requests)
{
    return requests->has_collector;
}

static void forget_followup(void *context, const struct pick *pick)
{
    if (pick->graph)
        followup_forget(context, pick->graph, pick->correlation_id);
}

static int init(struct source *self)
{
    struct kernels *kernels = kernels_of(self);

    kernels->message.head = ARRAY_HEAD(GPUTAP_MSG_KERNELS, struct gputap_kernel);
    kernels->counts.head = ARRAY_HEAD(GPUTAP_MSG_COUNTS, struct gputap_count);
    budget_init(&kernels->budget);
    return correlation_init(&kernels->correlation, forget_followup, &kernels->followups);
}

static void on_thread(struct source *self, struct thread *thread)
{
    struct picker *pickers = sampling(kernels_of(self), thread)->pickers;

    for (unsigned kind = 0; kind < LAUNCH_KINDS; kind++) {
        if (!pickers[kind].limit)
            picker_init(&pickers[kind],
                        hash_mix(agent.instance, thread->index * LAUNCH_KINDS + kind));
        picker_set_limit(&pickers[kind], options.rate_limit[kind]);
    }
}

static int follow_requests(struct kernels *kernels)
{
    const struct requests *requests = &kernels->source.context->requests;
    struct cupti_session *session = session_of(&kernels->source);

    kernels->keeps_all = requests->set & REQUEST_ALL;
    kernels->picks_evenly = requests->listeners.launches || requests->listeners.kernels;
    return tracing_hold(session, &kernels->held_for_all, kernels->keeps_all ? TRACE_KERNELS : 0)
               ?: callbacks_enable(session, requests->listeners.launches ? RUNTIME_LAUNCHES : 0);
}

static void close_tick(struct kernels *kernels)
{
    struct workload workload = counts_send(kernels);

    workload.is_all_traced = tracing_is_held(session_of(&kernels->source), TRACE_KERNELS);
    workload.is_unlimited = kernels->keeps_all;
    kernels->source.context->long_window_ns += budget_update(&kernels->budget, &workload);
}

static int start(struct source *self)
{
    int error = follow_requests(kernels_of(self));

    close_tick(kernels_of(self)); /* on whatever is left from the last collector */
    return error;
}

static int stop(struct source *self)
{
    struct kernels *kernels = kernels_of(self);

    tracing_hold(session_of(self), &kernels->held_for_all, 0);
    correlation_abandon_all(&kernels->correlation);
    return 0;
}

static void flush(struct source *self)
{
    struct thread *thread;

    for (unsigned i = 0; (thread = thread_at(i)); i++)
        queue_send(&sampling(kernels_of(self), thread)->queue);
}

static void tick(struct source *self)
{
    struct kernels *kernels = kernels_of(self);
    uint64_t now = now_ns();

    if (now - kernels->swept_ns >= SWEEP_NS) {
        kernels->swept_ns = now;
        correlation_sweep(&kernels->correlation, now);
    }
    if (!self->is_running)
        return;
    if (agent.state == GPUTAP_COLLECTING)
        follow_requests(kernels);
    close_tick(kernels);
}

static void finish(struct source *self)
{
    correlation_abandon_all(&kernels_of(self)->correlation);
    close_tick(kernels_of(self));
    log_debug("exiting: %llu launches admitted, %llu kernels sent",
              (unsigned long long)agent.counters[GPUTAP_ADMITTED],
              (unsigned long long)agent.counters[GPUTAP_KERNELS_SENT]);
}

static bool awaits_records(const struct source *self)
{
    return correlation_size(&((const struct kernels *)self)->correlation);
}

const struct source_type kernels_source = {
    .size = sizeof(struct kernels),
    .thread_size = sizeof(struct sampling_thread),
    .needs = {.callbacks = DRIVER_LAUNCHES, .tracing = TRACE_PICKS},
    .is_wanted = is_wanted,
    .init = init,
    .start = start,
    .stop = stop,
    .flush = flush,
    .tick = tick,
    .finish = finish,
    .awaits_records = awaits_records,
    .on_thread = on_thread,
    .begin_launch = sampler_begin,
    .end_launch = sampler_end,
    .on_records = filter_records,
};
