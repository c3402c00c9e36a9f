#include "agent/sources/kernels/kernels.h"

#include "agent/base/log.h"
#include "agent/base/options.h"
#include "agent/cupti/callbacks.h"
#include "agent/cupti/session.h"
#include "agent/front/stopwatch.h"
#include "agent/sources/kernels/counts.h"
#include "agent/sources/kernels/filter.h"
#include "agent/sources/kernels/readings.h"
#include "agent/sources/kernels/retirement.h"
#include "agent/sources/kernels/sampler.h"
#include "agent/sources/kernels/state.h"
#include "agent/sources/kernels/tallies.h"
#include "common/hash.h"

#define SWEEP_NS (190 * NS_PER_MS)
#define LAST_READINGS_NS (300 * NS_PER_MS)

static bool is_wanted(const struct requests *requests)
{
    return requests->has_collector;
}

static void on_retire(void *context, const struct pick *pick)
{
    if (pick->stopwatch)
        stopwatch_free(pick->stopwatch);
    else if (pick->graph)
        followup_forget(context, pick->graph, pick->correlation_id);
}

static int init(struct source *self)
{
    struct kernels *kernels = kernels_of(self);

    kernels->message.fixed.head = ARRAY_HEAD(GPUTAP_MSG_KERNELS, struct gputap_kernel);
    kernels->message.fixed.head.tail = sizeof kernels->message.fixed;
    kernels->counts.head = ARRAY_HEAD(GPUTAP_MSG_COUNTS, struct gputap_count);
    kernels->tallies.head = ARRAY_HEAD(GPUTAP_MSG_TALLIES, struct gputap_tally);
    budget_init(&kernels->budget);
    calibrations_init(&kernels->calibrations);
    kernels->calibrations.trails = &self->context->trails;
    return correlation_init(&kernels->correlation, on_retire, &kernels->followups);
}

static int on_session(struct source *self, bool is_late)
{
    (void)is_late;
    self->context->visit.first_launch_ns = self->context->visit.newest_site_ns = 0;
    if (cupti_is_visit(session_of(self)))
        calibrations_begin_visit(&kernels_of(self)->calibrations);
    return 0;
}

static void learn_from_visit(struct kernels *kernels)
{
    correlation_lock(&kernels->correlation);
    tallies_send(kernels, true);
    calibrations_end_visit(&kernels->calibrations);
    correlation_unlock(&kernels->correlation);
    kernels->asking_gpu_ns = 0;
    kernels->source.context->visit.is_wanted = false;
}

static bool is_traced(void *unused, struct admission *admission)
{
    (void)unused;
    return !admission->pick.stopwatch;
}

/* No more records can come. */
static void after_session(struct source *self)
{
    struct kernels *kernels = kernels_of(self);

    kernels->keeps_all = false;
    kernels->held_for_all = 0;
    learn_from_visit(kernels);
    correlation_settle(&kernels->correlation, is_traced, NULL);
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

    kernels->keeps_all = requests->set & REQUEST_ALL && session;
    kernels->picks_evenly = requests->listeners.launches || requests->listeners.kernels;
    if (!session)
        return 0;
    return tracing_hold(session, &kernels->held_for_all, kernels->keeps_all ? TRACE_KERNELS : 0)
               ?: callbacks_enable(session, requests->listeners.launches ? RUNTIME_LAUNCHES : 0);
}

static void close_tick(struct kernels *kernels)
{
    struct workload workload = counts_send(kernels);
    const struct cupti_session *session = session_of(&kernels->source);

    workload.has_callbacks = session;
    workload.is_all_traced = session && tracing_is_held(session, TRACE_KERNELS);
    workload.is_unlimited = kernels->keeps_all;
    workload.collected_ns = kernels->counted_ns - kernels->started_ns;
    kernels->source.context->long_window_ns += budget_update(&kernels->budget, &workload);
}

static int start(struct source *self)
{
    int error = follow_requests(kernels_of(self));

    kernels_of(self)->collection++;
    kernels_of(self)->started_ns = now_ns();
    close_tick(kernels_of(self)); /* on whatever is left from the last collector */
    return error;
}

static int stop(struct source *self)
{
    struct kernels *kernels = kernels_of(self);

    if (session_of(self))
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
    if (kernels->calibrations.visit && session_of(self) && !cupti_is_visit(session_of(self)))
        learn_from_visit(kernels); /* CUPTI has become resident */
    if (!self->is_running)
        return;
    if (agent.state == GPUTAP_COLLECTING)
        follow_requests(kernels);
    if (self->context->requests.is_greeting)
        kernels->started_ns = now;
    close_tick(kernels);
    readings_send(kernels, true);
    retirement_tend(kernels);
}

static void hurry(struct source *self)
{
    if (self->is_running)
        readings_send(kernels_of(self), true);
}

static void finish(struct source *self)
{
    struct kernels *kernels = kernels_of(self);

    learn_from_visit(kernels);
    for (uint64_t deadline = now_ns() + LAST_READINGS_NS;
         readings_send(kernels, false) && now_ns() < deadline;)
        sleep_ns(5 * NS_PER_MS);
    flush(self);
    correlation_abandon_all(&kernels->correlation);
    close_tick(kernels);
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
    .on_session = on_session,
    .after_session = after_session,
    .start = start,
    .stop = stop,
    .flush = flush,
    .tick = tick,
    .hurry = hurry,
    .finish = finish,
    .awaits_records = awaits_records,
    .on_thread = on_thread,
    .begin_launch = sampler_begin,
    .end_launch = sampler_end,
    .on_records = filter_records,
};
