#include "agent/cupti/callbacks.h"

#include <string.h>

#include "agent/base/barrier.h"
#include "agent/base/captures.h"
#include "agent/cupti/launches.h"
#include "agent/cupti/leaks.h"
#include "agent/cupti/state.h"
#include "common/base.h"

#define UNSEEN_CALLS_NS (100 * NS_PER_MS)

/* What a driver call means to the barrier. */
enum passage {
    UNWATCHED,
    GPU_WORK, /* any call that launches, copies or loads code */
    CAPTURE_START,
    CAPTURE_END,
};

static const struct launch_api launches[] = {
#define CALL(domain, id, name, layout) {CUPTI_##domain, id, LAYOUT_##layout},
    CUPTI_LAUNCH_CALLS(CALL)};

/* The driver's other functions go by how their names start, which covers all their variants. */
static const struct call_family {
    const char *prefix;
    enum passage passage;
    struct {
        enum gputap_call_kind kind;   /* 0 if the listener is not told of it */
        unsigned stream_at, event_at; /* which of its parameters those are, from 1; or 0 */
    } call;
} families[] = {
    {"cuMemcpy", GPU_WORK, .call = {.kind = GPUTAP_CALL_COPY}},
    {"cuMemset", GPU_WORK, .call = {.kind = GPUTAP_CALL_MEMSET}},
    {"cuCtxSynchronize", .call = {.kind = GPUTAP_CALL_SYNCHRONIZE}},
    {"cuStreamSynchronize", .call = {GPUTAP_CALL_SYNCHRONIZE, .stream_at = 1}},
    {"cuEventSynchronize", .call = {GPUTAP_CALL_SYNCHRONIZE, .event_at = 1}},
    {"cuEventRecord", .call = {GPUTAP_CALL_RECORD_EVENT, .event_at = 1, .stream_at = 2}},
    {"cuStreamWaitEvent", .call = {GPUTAP_CALL_WAIT_EVENT, .stream_at = 1, .event_at = 2}},
    {"cuMemAlloc", .call = {.kind = GPUTAP_CALL_ALLOCATE}},
    {"cuMemHostAlloc", .call = {.kind = GPUTAP_CALL_ALLOCATE}},
    {"cuMemFree", .call = {.kind = GPUTAP_CALL_ALLOCATE}},
    {"cuProfilerStart", .call = {.kind = GPUTAP_CALL_PROFILER_START}},
    {"cuProfilerStop", .call = {.kind = GPUTAP_CALL_PROFILER_STOP}},
    {"cuStreamBeginCapture", .passage = CAPTURE_START},
    {"cuStreamEndCapture", .passage = CAPTURE_END},
    {"cuGraphInstantiate", .passage = GPU_WORK},
    {"cuGraphUpload", .passage = GPU_WORK},
    {"cuGraphDestroy", .passage = GPU_WORK},
    {"cuGraphExec", .passage = GPU_WORK},
    {"cuModule", .passage = GPU_WORK},
    {"cuLibrary", .passage = GPU_WORK},
    {"cuFunc", .passage = GPU_WORK},
    {"cuCtxCreate", .passage = GPU_WORK},
    {"cuCtxDestroy", .passage = GPU_WORK},
    {"cuDevicePrimaryCtxRe", .passage = GPU_WORK}, /* Retain, Release and Reset */
};

/* In a visit the thread has passed the barrier at the front, unless it found a way round. */
static void pass_barrier(struct cupti_session *session, struct thread *thread, enum passage passage,
                         const struct cupti_call *call)
{
    const void *stream = passage >= CAPTURE_START ? *(void *const *)call->parameters : NULL;
    int result = call->site == CUPTI_EXIT && call->result ? *call->result : 0;

    if (thread->is_in_front)
        return;
    if (RELAXED(session->is_visit)) {
        if (call->site == CUPTI_ENTER)
            session->callbacks.bypass = call->function;
    } else if (call->site == CUPTI_EXIT) {
        if (passage == CAPTURE_START)
            captures_after_begin(thread, stream, result);
        else if (passage == CAPTURE_END)
            captures_after_end(thread, stream, result);
        barrier_leave(thread);
    } else if (passage == CAPTURE_START) {
        barrier_enter_capture(thread, stream);
    } else {
        barrier_enter(thread);
    }
}

static void on_host_call(struct cupti_session *session, struct thread *thread,
                         const struct call_family *family, const struct cupti_call *call)
{
    void *const *parameters = call->parameters;
    unsigned stream_at = family->call.stream_at, event_at = family->call.event_at;
    struct host_call told = {
        .kind = family->call.kind,
        .has_returned = call->site == CUPTI_EXIT,
        .has_failed = call->site == CUPTI_EXIT && call->result && *call->result,
        .function = call->function,
        .correlation_id = session->ids.correlation_base + call->correlation_id,
        .context = call->context,
        .has_stream = stream_at,
        .stream = stream_at ? parameters[stream_at - 1] : NULL,
        .event = event_at ? parameters[event_at - 1] : NULL,
    };

    session->listener.on_call(session->listener.context, thread, &told);
}

static void on_call(struct cupti_session *session, struct thread *thread, enum cupti_domain domain,
                    __u32 id, const struct cupti_call *call)
{
    const struct launch_api *api = session->callbacks.launches[domain][id];
    bool enters = call->site == CUPTI_ENTER;

    if (!thread) {
        if (api && enters && domain == CUPTI_DRIVER)
            counter_add(GPUTAP_THREADS_FULL, 1);
    } else if (api) {
        if (domain == CUPTI_DRIVER && RELAXED(session->callbacks.enabled) & GPU_WORK_CALLS)
            pass_barrier(session, thread, GPU_WORK, call);
        if (enters)
            launches_enter(session, thread, api, call);
        else
            launches_exit(session, thread, api, call);
    } else if (domain == CUPTI_DRIVER && !RELAXED(thread->is_worker)) {
        const struct call_family *family = session->callbacks.families[id];

        if (family && family->passage != UNWATCHED)
            pass_barrier(session, thread, family->passage, call);
        if (family && family->call.kind)
            on_host_call(session, thread, family, call);
    }
}

RARE static void on_resource(struct cupti_session *session, __u32 id,
                             const struct cupti_resource *resource)
{
    if (id == CUPTI_GRAPH_NODE_CREATED) {
        struct thread *thread = thread_self();

        if (thread)
            launches_note_node(session, thread);
        leaks_note_node(session, thread);
        return;
    }
    if (id == CUPTI_MODULE_UNLOADING) {
        agent.has_unloaded_code = true;
        forget_kernel_handles();
    }
    if (session->callbacks.enabled & LOADED_CODE)
        session->listener.on_resource(session->listener.context, id, resource);
}

static void dispatch(void *unused, __u32 domain, __u32 id, const void *data)
{
    struct cupti_session *session = atomic_load_explicit(&agent.session, memory_order_acquire);
    bool is_call = domain == CUPTI_DRIVER || domain == CUPTI_RUNTIME;

    (void)unused;
    if (!session || RELAXED(agent.forked) || id >= CUPTI_CALL_LIMIT)
        return;

    struct thread *thread = is_call ? thread_self() : NULL;
    int *error_number = thread ? thread->error_number : &errno, saved_errno = *error_number;
    if (is_call)
        on_call(session, thread, domain, id, data);
    else if (domain == CUPTI_RESOURCE)
        on_resource(session, id, data);
    *error_number = saved_errno;
}

static int enable(struct cupti_session *session, enum cupti_domain domain, __u32 id)
{
    return CUPTI_CALL(session->cupti, EnableCallback, true, session->subscriber, domain, id);
}

int callbacks_subscribe(struct cupti_session *session, char *why, size_t size)
{
    void *subscriber = NULL;

    for (size_t i = 0; i < COUNT_OF(launches); i++)
        session->callbacks.launches[launches[i].domain][launches[i].id] = &launches[i];

    int result = session->cupti->Subscribe(&subscriber, dispatch, NULL);
    if (result) {
        cupti_explain(session->cupti, result, "cuptiSubscribe", why, size);
        return -EIO;
    }
    session->subscriber = subscriber;
    return enable(session, CUPTI_RESOURCE, CUPTI_GRAPH_NODE_CREATED)
               ?: enable(session, CUPTI_RESOURCE, CUPTI_MODULE_UNLOADING);
}

static int enable_launches(struct cupti_session *session, enum cupti_domain domain)
{
    bool lacks_13 =
        domain == CUPTI_RUNTIME && has_quirk(session->cupti, QUIRK_LACKS_RUNTIME_13_CALLS);

    for (const struct launch_api *api = launches; api < launches + COUNT_OF(launches); api++) {
        bool is_known = !lacks_13 || api->id < CUPTI_FIRST_RUNTIME_13_CALL;
        if (api->domain == domain && is_known && enable(session, domain, api->id))
            return -EIO;
    }
    return 0;
}

static const struct call_family *family_of(const struct cupti_library *cupti, __u32 id,
                                           unsigned sets)
{
    const char *function = NULL;

    if (cupti->GetCallbackName(CUPTI_DRIVER, id, &function) != CUPTI_OK || !function)
        return NULL;
    if (strcmp(function, "cuFuncGetName") == 0) /* the agent calls it inside a launch */
        return NULL;
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        const struct call_family *family = &families[i];
        unsigned own = (family->call.kind ? HOST_CALLS : 0) |
                       (family->passage ? GPU_WORK_CALLS : 0) |
                       (family->passage >= CAPTURE_START ? LOADED_CODE : 0);
        if (own & sets && strncmp(function, family->prefix, strlen(family->prefix)) == 0)
            return family;
    }
    return NULL;
}

/* A CUPTI that is newer than the driver names calls that it then refuses to enable. */
static int enable_families(struct cupti_session *session, unsigned sets)
{
    const struct cupti_library *cupti = session->cupti;

    for (__u32 id = 1; id < CUPTI_CALL_LIMIT; id++) {
        const struct call_family *family =
            session->callbacks.families[id] ? NULL : family_of(cupti, id, sets);

        if (!family)
            continue;
        session->callbacks.families[id] = family;

        int result = cupti->EnableCallback(true, session->subscriber, CUPTI_DRIVER, id);
        if (result != CUPTI_E_INVALID_PARAMETER &&
            cupti_check(cupti, result, "cuptiEnableCallback"))
            return -EIO;
    }
    return 0;
}

int callbacks_enable(struct cupti_session *session, unsigned sets)
{
    static const __u32 resources[] = {CUPTI_CONTEXT_CREATED, CUPTI_CONTEXT_ENDING,
                                      CUPTI_MODULE_LOADED};
    int error = 0;

    sets &= ~session->callbacks.enabled;
    session->callbacks.enabled |= sets;
    if (sets & (GPU_WORK_CALLS | HOST_CALLS | LOADED_CODE))
        error = enable_families(session, sets);
    if (sets & DRIVER_LAUNCHES)
        error = error ?: enable_launches(session, CUPTI_DRIVER);
    if (sets & RUNTIME_LAUNCHES)
        error = error ?: enable_launches(session, CUPTI_RUNTIME);
    for (size_t i = 0; sets & LOADED_CODE && i < COUNT_OF(resources); i++)
        error = error ?: enable(session, CUPTI_RESOURCE, resources[i]);
    return error;
}

/* Calls that began before their callbacks get time to end. Before the first tick there are none. */
int callbacks_watch_calls(struct cupti_session *session)
{
    int error = callbacks_enable(session, DRIVER_LAUNCHES | GPU_WORK_CALLS);

    if (!session->callbacks.has_awaited_unseen_calls && agent.beats && !session->is_visit)
        sleep_ns(UNSEEN_CALLS_NS);
    session->callbacks.has_awaited_unseen_calls = true;
    return error;
}
