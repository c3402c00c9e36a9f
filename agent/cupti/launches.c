#include "agent/cupti/launches.h"

#include "agent/base/driver.h"
#include "agent/cupti/ids.h"
#include "agent/cupti/state.h"
#include "common/base.h"

static int32_t signed_cbid(const struct launch_api *api)
{
    return api->domain == CUPTI_DRIVER ? -(int32_t)api->id : (int32_t)api->id;
}

static enum launch_kind kind_of(const struct launch_api *api)
{
    return api->layout == LAYOUT_GRAPH ? GRAPH : EAGER;
}

static uint32_t id_of(const struct cupti_session *session, const struct cupti_call *call)
{
    return session->ids.correlation_base + call->correlation_id;
}

static void read_parameters(struct launch *launch, enum parameter_layout layout,
                            const struct cupti_call *call)
{
    const struct cupti_kernel_parameters *plain = call->parameters;
    const struct cupti_kernel_ex_parameters *extended = call->parameters;
    const struct cupti_graph_parameters *graph = call->parameters;

    launch->symbol = call->symbol;
    if (layout == LAYOUT_KERNEL) {
        launch->handle = plain->function;
        launch->geometry = &plain->geometry;
        launch->stream = plain->stream;
    } else if (layout == LAYOUT_KERNEL_EX && extended->geometry) {
        const struct driver_launch_config *config = (const void *)extended->geometry;

        launch->stream = config->stream;
        launch->is_dependent = is_dependent_launch(config);
        launch->handle = extended->function;
        launch->geometry = extended->geometry;
    } else if (layout == LAYOUT_GRAPH) {
        launch->handle = graph->graph;
        launch->stream = graph->stream;
    }
}

static void end(struct cupti_session *session, struct thread *thread,
                struct launch_tracker *tracker, bool has_run)
{
    if (tracker->has_begun)
        session->listener.launches.end(session->listener.launches.context, thread, &tracker->launch,
                                       has_run);
    tracker->is_open = tracker->has_begun = false;
}

void launches_enter(struct cupti_session *session, struct thread *thread,
                    const struct launch_api *api, const struct cupti_call *call)
{
    struct launch_tracker *tracker = thread_part(thread, session->thread_offset);
    struct launch *launch = &tracker->launch;

    if (!tracker->is_open || launch->correlation_id != id_of(session, call)) {
        end(session, thread, tracker, false);
        *tracker = (struct launch_tracker){.launch = {.kind = kind_of(api),
                                                      .cbid = signed_cbid(api),
                                                      .correlation_id = id_of(session, call)},
                                           .is_open = true};
    }
    if (api->domain == CUPTI_DRIVER && !tracker->has_begun && launch->kind == kind_of(api)) {
        tracker->has_begun = true;
        /* The front has no context ids, and a site must be the same in a visit and between. */
        launch->context_id = RELAXED(session->is_visit) ? 0 : call->context_id;
        read_parameters(launch, api->layout, call);
        session->listener.launches.begin(session->listener.launches.context, thread, launch);
    }
}

void launches_exit(struct cupti_session *session, struct thread *thread,
                   const struct launch_api *api, const struct cupti_call *call)
{
    struct launch_tracker *tracker = thread_part(thread, session->thread_offset);

    if (!tracker->is_open || tracker->launch.cbid != signed_cbid(api) ||
        tracker->launch.correlation_id != id_of(session, call))
        return;
    tracker->launch.api = call->function;

    bool has_run = !tracker->is_captured && !(call->result && *call->result);
    /* Only now is a graph's handle known to be valid. */
    if (has_run && tracker->has_begun && tracker->launch.kind == GRAPH)
        tracker->launch.graph_id = ids_of_graph(session, tracker->launch.handle);
    end(session, thread, tracker, has_run);
}

void launches_note_node(struct cupti_session *session, struct thread *thread)
{
    struct launch_tracker *tracker = thread_part(thread, session->thread_offset);

    /* A graph cannot be launched into a capture, and may make nodes of its own as it starts. */
    if (tracker->launch.kind == EAGER)
        tracker->is_captured = true;
}

/* The session cannot be closed under a thread that is in a launch. */
void launches_abandon(void *offset, struct thread *thread)
{
    struct launch_tracker *tracker = thread_part(thread, *(const size_t *)offset);

    if (tracker->has_begun)
        end(agent.session, thread, tracker, false);
    tracker->is_open = false;
}

uint32_t launches_last_id(const struct cupti_session *session)
{
    uint32_t base = session->ids.correlation_base, highest = 0;
    struct thread *thread;

    for (unsigned i = 0; (thread = thread_at(i)); i++) {
        struct launch_tracker *tracker = thread_part(thread, session->thread_offset);

        if (tracker->launch.cbid)
            highest = MAX(highest, tracker->launch.correlation_id - base);
        tracker->launch.cbid = 0;
    }
    return base + highest;
}
