#include "agent/launch.h"

#include "agent/budget.h"
#include "agent/correlation.h"
#include "agent/cupti.h"
#include "agent/drain.h"
#include "agent/probes.h"
#include "agent/threads.h"
#include "agent/tracing.h"
#include "common/base.h"
#include "common/hash.h"

/* A graph that has never been picked is this much more wanted than one that has. */
#define UNTIMED_GRAPH_NEED 8.0F
#define UNCLOCKED_LAUNCHES 15

static int32_t signed_cbid(const struct launch_call *api)
{
    return api->domain == CUPTI_DRIVER ? -(int32_t)api->id : (int32_t)api->id;
}

static void identify(struct thread *thread, const struct launch_call *api,
                     const struct cupti_call *call)
{
    struct launch *launch = &thread->launch;
    const struct cupti_kernel_parameters *plain = call->parameters;
    const struct cupti_kernel_ex_parameters *extended = call->parameters;
    const struct cupti_graph_parameters *graph = call->parameters;
    const struct cupti_geometry *geometry = NULL;
    const void *function = NULL;

    if (api->layout == LAYOUT_GRAPH) {
        launch->graph = graph->graph;
        launch->site = site_of_graph_handle(&thread->sites, launch->graph);
        return;
    }
    if (api->layout == LAYOUT_KERNEL) {
        function = plain->function;
        geometry = &plain->geometry;
    } else if (api->layout == LAYOUT_KERNEL_EX) {
        function = extended->function;
        geometry = extended->geometry;
    }
    launch->site = site_foreseen(&thread->sites, call, function, geometry)
                       ?: site_of_kernel(&thread->sites, call, function, geometry, thread->scratch);
}

static double weigh(struct thread *thread)
{
    const struct launch *launch = &thread->launch;
    struct picker *picker = &thread->pickers[launch->kind];
    float need = launch->site ? RELAXED(launch->site->need) : 0;

    if (RELAXED(agent.keep_all))
        return 1;
    if (RELAXED(agent.even_picks))
        need = 1;
    else if (need == 0)
        need = launch->kind == GRAPH ? UNTIMED_GRAPH_NEED : RELAXED(allowance.untimed_need);
    /* The clock costs as much as all the rest, so in a burst it is read only now and then. */
    unsigned tick = RELAXED(agent.ticks);
    if (!picker->unclocked-- || picker->tick != tick) {
        uint64_t now = clock_ns(CLOCK_MONOTONIC_COARSE);

        picker->unclocked = now == picker->clocked_ns ? UNCLOCKED_LAUNCHES : 0;
        picker->clocked_ns = now;
        picker->tick = tick;
        picker_advance(picker, now, RELAXED(allowance.picks_per_second[launch->kind]));
    }
    return picker_pick(picker, need);
}

static void admit(struct launch *launch)
{
    struct pick pick = {
        .correlation_id = launch->correlation_id,
        .weight = (float)launch->weight,
        .graph = launch->graph,
        .site = launch->kind == EAGER ? launch->site : NULL,
        .monotonic_ns = launch->entered_ns,
        .realtime_ns = clock_ns(CLOCK_REALTIME),
    };

    if (launch->kind == GRAPH && !drain_expect(launch->graph, launch->correlation_id)) {
        counter_add(GPUTAP_MAP_FULL, 1);
        return;
    }
    launch->admission = correlation_add(&pick);
    if (!launch->admission && launch->kind == GRAPH)
        drain_forget(launch->graph, launch->correlation_id);
}

RARE static void trace(struct launch *launch)
{
    launch->entered_ns = now_ns();
    launch->traced = tracing_open_window();
    if (launch->traced && launch->weight)
        admit(launch);
    launch->entry_cost_ns = now_ns() - launch->entered_ns;
}

static void begin(struct thread *thread, const struct launch_call *api,
                  const struct cupti_call *call)
{
    struct launch *launch = &thread->launch;

    launch->begun = true;
    identify(thread, api, call);
    if (RELAXED(agent.state) == GPUTAP_COLLECTING)
        launch->weight = weigh(thread);
    if (launch->weight || (launch->kind == GRAPH && drain_needed(launch->graph)))
        trace(launch);
    if (RELAXED(agent.timeline))
        launch->called_ns = clock_ns(CLOCK_REALTIME);
}

static void count(struct thread *thread)
{
    struct launch *launch = &thread->launch;

    if (launch->kind == GRAPH) {
        /* Only now is the handle known to be valid. Unlike the handle, the id is never reused. */
        uint32_t id = (uint32_t)(hash_mix((uintptr_t)launch->graph, 0) >> 33) | 1;
        if (cupti.GetGraphExecId && cupti.GetGraphExecId(launch->graph, &id) != CUPTI_OK)
            id = GPUTAP_OTHER_GRAPHS;
        launch->site = site_of_graph(&thread->sites, launch->graph, id ? id : GPUTAP_OTHER_GRAPHS);
        if (launch->admission)
            SET_RELAXED(launch->site->need, 1.0F);
    }
    site_count_launch(&thread->sites, launch->site);
    SET_RELAXED(thread->launches[launch->kind], RELAXED(thread->launches[launch->kind]) + 1);
}

static void announce(struct thread *thread, const struct cupti_call *call)
{
    const struct launch *launch = &thread->launch;
    size_t size = sizeof thread->message;

    if (PROBE_LISTENERS(parcagpu_cuda_correlation))
        probe_cuda_correlation(launch->correlation_id, launch->cbid,
                               launch->site->name ? launch->site->name->text : call->function);
    if (!PROBE_LISTENERS(gputap_message))
        return;
    thread->message = (struct gputap_launch){
        .head = MESSAGE_HEAD(GPUTAP_MSG_LAUNCH, thread->message),
        .site = launch->site->key,
        .time_ns = launch->entered_ns,
        .weight = launch->weight,
        .correlation_id = launch->correlation_id,
        .cbid = launch->cbid,
        .tid = thread->tid,
    };
    if (options.stacks)
        size +=
            stack_capture(&thread->walker, thread->scratch + size, sizeof thread->scratch - size);
    outbox_put(&thread->outbox, &thread->message.head, size);
}

/* `call` is NULL if the launch ran nothing. */
RARE static void finish_traced(struct thread *thread, const struct cupti_call *call)
{
    struct launch *launch = &thread->launch;
    /* Tracing makes a graph's launch call many times slower, so all of that call is charged. */
    uint64_t since = launch->kind == GRAPH ? launch->entered_ns : now_ns() - launch->entry_cost_ns;

    tracing_close_window();
    if (call && launch->kind == GRAPH)
        drain_replayed(launch->graph, launch->correlation_id);
    if (launch->admission) {
        if (call)
            announce(thread, call);
        correlation_confirm(launch->admission, call);
    }
    if (call)
        budget_charge(launch->kind, launch->admission, now_ns() - since);
}

RARE static void add_to_timeline(struct thread *thread, uint64_t returned_ns)
{
    const struct launch *launch = &thread->launch;

    calls_add(thread, (struct gputap_call){launch->called_ns, returned_ns, launch->site->key,
                                           .correlation_id = launch->correlation_id,
                                           .kind = launch->kind == GRAPH ? GPUTAP_CALL_GRAPH_LAUNCH
                                                                         : GPUTAP_CALL_LAUNCH});
}

static inline __attribute__((always_inline)) void finish(struct thread *thread,
                                                         const struct cupti_call *call)
{
    struct launch *launch = &thread->launch;
    uint64_t returned_ns = call && launch->called_ns ? clock_ns(CLOCK_REALTIME) : 0;

    if (call)
        count(thread);
    if (launch->traced)
        finish_traced(thread, call);
    if (launch->weight && !(call && launch->admission) && !RELAXED(agent.keep_all))
        picker_refund(&thread->pickers[launch->kind]);
    if (returned_ns)
        add_to_timeline(thread, returned_ns);
    launch->open = false;
}

/* For a launch whose exit callback never came: its thread was cancelled. */
RARE static void abandon(struct thread *thread)
{
    if (thread->launch.open && !agent.forked)
        finish(thread, NULL);
}

int launch_init(void)
{
    return threads_init(abandon);
}

/*
 * A runtime call makes a driver call with the same correlation id. Only that one has the geometry,
 * so the launch begins there, and it ends at the exit of the outermost call that is seen.
 */
void launch_enter(struct thread *thread, const struct launch_call *api,
                  const struct cupti_call *call)
{
    /* Picked graph replays are drained even after collection has ended. */
    if (RELAXED(agent.state) != GPUTAP_COLLECTING &&
        (launch_kind_of(api) == EAGER ||
         !drain_needed(((const struct cupti_graph_parameters *)call->parameters)->graph)))
        return;

    struct launch *launch = &thread->launch;
    if (!launch->open || launch->correlation_id != call->correlation_id) {
        if (launch->open)
            abandon(thread);
        *launch = (struct launch){.open = true,
                                  .kind = launch_kind_of(api),
                                  .cbid = signed_cbid(api),
                                  .correlation_id = call->correlation_id};
    }
    if (api->domain == CUPTI_DRIVER && !launch->begun && launch->kind == launch_kind_of(api))
        begin(thread, api, call);
}

void launch_exit(struct thread *thread, const struct launch_call *api,
                 const struct cupti_call *call)
{
    if (!thread->launch.open || thread->launch.cbid != signed_cbid(api) ||
        thread->launch.correlation_id != call->correlation_id)
        return;

    bool launched =
        thread->launch.begun && !thread->launch.captured && !(call->result && *call->result);
    finish(thread, launched ? call : NULL);
}

void launch_captured(void)
{
    struct thread *thread = thread_if_known();

    /* A graph cannot be launched into a capture, and may make nodes of its own as it starts. */
    if (thread && thread->launch.kind == EAGER)
        thread->launch.captured = true;
}
