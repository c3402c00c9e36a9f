#include "agent/cupti/launches.h"

#include "agent/cupti/state.h"

static int32_t signed_cbid(const struct launch_api *api)
{
    return api->domain == CUPTI_DRIVER ? -(int32_t)api->id : (int32_t)api->id;
}

static enum launch_kind kind_of(const struct launch_api *api)
{
    return api->layout == LAYOUT_GRAPH ? GRAPH : EAGER;
}

static void read_parameters(struct launch *launch, enum parameter_layout layout,
                            const struct cupti_call *call)
{
    const struct cupti_kernel_parameters *plain = call->parameters;
    const struct cupti_kernel_ex_parameters *extended = call->parameters;
    const struct cupti_graph_parameters *graph = call->parameters;

    launch->context_id = call->context_id;
    launch->symbol = call->symbol;
    if (layout == LAYOUT_KERNEL) {
        launch->handle = plain->function;
        launch->geometry = &plain->geometry;
    } else if (layout == LAYOUT_KERNEL_EX) {
        launch->handle = extended->function;
        launch->geometry = extended->geometry;
    } else if (layout == LAYOUT_GRAPH) {
        launch->handle = graph->graph;
    }
}

static void end(struct cupti_session *session, struct thread *thread,
                struct launch_tracker *tracker, bool has_run)
{
    if (tracker->has_begun)
        session->listener.end_launch(session->listener.context, thread, &tracker->launch, has_run);
    tracker->is_open = tracker->has_begun = false;
}

void launches_enter(struct cupti_session *session, struct thread *thread,
                    const struct launch_api *api, const struct cupti_call *call)
{
    struct launch_tracker *tracker = thread_part(thread, session->thread_offset);
    struct launch *launch = &tracker->launch;

    if (!tracker->is_open || launch->correlation_id != call->correlation_id) {
        end(session, thread, tracker, false);
        *tracker = (struct launch_tracker){.launch = {.kind = kind_of(api),
                                                      .cbid = signed_cbid(api),
                                                      .correlation_id = call->correlation_id},
                                           .is_open = true};
    }
    if (api->domain == CUPTI_DRIVER && !tracker->has_begun && launch->kind == kind_of(api)) {
        tracker->has_begun = true;
        read_parameters(launch, api->layout, call);
        session->listener.begin_launch(session->listener.context, thread, launch);
    }
}

void launches_exit(struct cupti_session *session, struct thread *thread,
                   const struct launch_api *api, const struct cupti_call *call)
{
    struct launch_tracker *tracker = thread_part(thread, session->thread_offset);

    if (!tracker->is_open || tracker->launch.cbid != signed_cbid(api) ||
        tracker->launch.correlation_id != call->correlation_id)
        return;
    tracker->launch.api = call->function;
    end(session, thread, tracker, !tracker->is_captured && !(call->result && *call->result));
}

void launches_note_node(struct cupti_session *session, struct thread *thread)
{
    struct launch_tracker *tracker = thread_part(thread, session->thread_offset);

    /* A graph cannot be launched into a capture, and may make nodes of its own as it starts. */
    if (tracker->launch.kind == EAGER)
        tracker->is_captured = true;
}

void launches_abandon(void *unused, struct thread *thread)
{
    struct cupti_session *session = agent.session;

    (void)unused;
    if (session)
        end(session, thread, thread_part(thread, session->thread_offset), false);
}
