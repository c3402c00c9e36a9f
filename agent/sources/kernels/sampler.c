#include "agent/sources/kernels/sampler.h"

#include "agent/base/options.h"
#include "agent/cupti/tracing.h"
#include "agent/sources/kernels/state.h"
#include "common/base.h"

/* A graph that has never been picked is this much more wanted than one that has. */
#define UNTIMED_GRAPH_NEED 8.0F
#define UNCLOCKED_LAUNCHES 15

/* Returns the launch's weight if it is picked, or else 0. */
static double weigh(struct kernels *kernels, struct picker *picker, const struct site *site,
                    enum launch_kind kind)
{
    float need = site ? RELAXED(site->need) : 0;

    if (RELAXED(kernels->keeps_all))
        return 1;
    if (RELAXED(kernels->picks_evenly))
        need = 1;
    else if (need == 0)
        need = kind == GRAPH ? UNTIMED_GRAPH_NEED : RELAXED(kernels->budget.untimed_need);
    /* The clock costs as much as all the rest, so in a burst it is read only now and then. */
    unsigned tick = RELAXED(agent.ticks);
    if (!picker->unclocked-- || picker->tick != tick) {
        uint64_t now = clock_ns(CLOCK_MONOTONIC_COARSE);

        picker->unclocked = now == picker->clocked_ns ? UNCLOCKED_LAUNCHES : 0;
        picker->clocked_ns = now;
        picker->tick = tick;
        picker_advance(picker, now, RELAXED(kernels->budget.picks_per_second[kind]));
    }
    return picker_pick(picker, need);
}

static struct admission *admit(struct kernels *kernels, struct thread *thread,
                               const struct launch *launch)
{
    const struct sampling_thread *own = sampling(kernels, thread);
    bool is_graph = launch->kind == GRAPH;
    struct pick pick = {
        .correlation_id = launch->correlation_id,
        .weight = (float)own->weight,
        .graph = is_graph ? launch->handle : NULL,
        .site = is_graph ? NULL : launching(kernels->source.context, thread)->site,
        .monotonic_ns = own->entered_ns,
        .realtime_ns = clock_ns(CLOCK_REALTIME),
    };

    if (is_graph && !followup_expect(&kernels->followups, pick.graph, pick.correlation_id)) {
        counter_add(GPUTAP_MAP_FULL, 1);
        return NULL;
    }

    struct admission *admission = correlation_add(&kernels->correlation, &pick);
    if (!admission && is_graph)
        followup_forget(&kernels->followups, pick.graph, pick.correlation_id);
    return admission;
}

RARE static void trace(struct kernels *kernels, struct thread *thread, const struct launch *launch)
{
    struct sampling_thread *own = sampling(kernels, thread);

    own->entered_ns = now_ns();
    own->is_traced = tracing_open_window(session_of(&kernels->source));
    if (own->is_traced && own->weight)
        own->admission = admit(kernels, thread, launch);
    own->entry_cost_ns = now_ns() - own->entered_ns;
}

/* A follow-up replay is traced even while the process exits, when nothing is picked any more. */
void sampler_begin(struct source *self, struct thread *thread, const struct launch *launch)
{
    struct kernels *kernels = kernels_of(self);
    struct sampling_thread *own = sampling(kernels, thread);

    if (RELAXED(agent.state) == GPUTAP_COLLECTING)
        own->weight = weigh(kernels, &own->pickers[launch->kind],
                            launching(self->context, thread)->site, launch->kind);
    if (own->weight ||
        (launch->kind == GRAPH && followup_is_due(&kernels->followups, launch->handle)))
        trace(kernels, thread, launch);
}

static void announce(struct kernels *kernels, struct thread *thread, const struct launch *launch)
{
    struct launching_thread *shared = launching(kernels->source.context, thread);
    struct sampling_thread *own = sampling(kernels, thread);
    size_t size = sizeof shared->message;

    probe_cuda_correlation(launch->correlation_id, launch->cbid,
                           shared->site->name ? shared->site->name->text : launch->api);
    if (!messages_are_heard())
        return;
    shared->message = (struct gputap_launch){
        .head = MESSAGE_HEAD(GPUTAP_MSG_LAUNCH, shared->message),
        .site = shared->site->key,
        .time_ns = own->entered_ns,
        .weight = own->weight,
        .correlation_id = launch->correlation_id,
        .cbid = launch->cbid,
        .tid = thread->tid,
    };
    if (options.stacks)
        size +=
            stack_capture(&shared->walker, shared->scratch + size, sizeof shared->scratch - size);
    queue_put(&own->queue, &shared->message.head, size);
}

static void end_traced(struct kernels *kernels, struct thread *thread, const struct launch *launch,
                       bool has_run)
{
    struct sampling_thread *own = sampling(kernels, thread);
    /* Tracing makes a graph's launch call many times slower, so all of that call is charged. */
    uint64_t since = launch->kind == GRAPH ? own->entered_ns : now_ns() - own->entry_cost_ns;

    tracing_close_window(session_of(&kernels->source));
    if (has_run && launch->kind == GRAPH) {
        followup_done(&kernels->followups, launch->handle, launch->correlation_id);
        if (own->admission)
            SET_RELAXED(launching(kernels->source.context, thread)->site->need, 1.0F);
    }
    if (own->admission) {
        if (has_run)
            announce(kernels, thread, launch);
        correlation_confirm(own->admission, has_run);
    }
    if (has_run)
        budget_charge(&kernels->budget, launch->kind, own->admission, now_ns() - since);
}

RARE static void end_picked(struct kernels *kernels, struct thread *thread,
                            const struct launch *launch, bool has_run)
{
    struct sampling_thread *own = sampling(kernels, thread);

    if (own->is_traced)
        end_traced(kernels, thread, launch, has_run);
    if (own->weight && !(has_run && own->admission) && !RELAXED(kernels->keeps_all))
        picker_refund(&own->pickers[launch->kind]);
    own->weight = 0;
    own->is_traced = false;
    own->admission = NULL;
}

void sampler_end(struct source *self, struct thread *thread, const struct launch *launch,
                 bool has_run)
{
    const struct sampling_thread *own = sampling(kernels_of(self), thread);

    if (own->weight || own->is_traced)
        end_picked(kernels_of(self), thread, launch, has_run);
}
