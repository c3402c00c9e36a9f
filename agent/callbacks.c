#include "agent/callbacks.h"

#include <string.h>

#include "agent/calls.h"
#include "agent/cubins.h"
#include "agent/cupti.h"
#include "agent/gate.h"
#include "agent/launch.h"
#include "agent/leak.h"
#include "agent/pc_sampling.h"
#include "agent/state.h"
#include "agent/threads.h"
#include "common/base.h"

static const struct launch_call launches[] = {
#define CALL(domain, id, name, layout) {CUPTI_##domain, id, LAYOUT_##layout},
    CUPTI_LAUNCH_CALLS(CALL)};

/* The driver's other functions go by how their names start, which covers all their variants. */
static const struct family {
    const char *prefix;
    enum passage passage;
    struct host_call call; /* of kind 0 if a timeline does not show it */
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

static const struct launch_call *launch_by_id[CUPTI_RUNTIME + 1][CUPTI_CALL_LIMIT];
static const struct family *_Atomic family_by_id[CUPTI_CALL_LIMIT];
static _Atomic unsigned enabled;

RARE static void pass_gate(struct thread *thread, enum passage passage,
                           const struct cupti_call *call)
{
    if (call->site == CUPTI_ENTER)
        gate_enter(thread, passage);
    else
        gate_leave(thread, passage, call->result ? *call->result : 0);
}

static void on_call(struct thread *thread, enum cupti_domain domain, __u32 id,
                    const struct cupti_call *call)
{
    const struct launch_call *api = launch_by_id[domain][id];
    bool enters = call->site == CUPTI_ENTER;

    if (!thread) {
        if (api && enters && domain == CUPTI_DRIVER)
            counter_add(GPUTAP_THREADS_FULL, 1);
    } else if (api) {
        if (domain == CUPTI_DRIVER && RELAXED(enabled) & GPU_WORK_CALLS)
            pass_gate(thread, GPU_WORK, call);
        if (enters)
            launch_enter(thread, api, call);
        else
            launch_exit(thread, api, call);
    } else if (domain == CUPTI_DRIVER) {
        const struct family *family = family_by_id[id];

        if (family && family->passage != OUTSIDE)
            pass_gate(thread, family->passage, call);
        if (family && family->call.kind && RELAXED(agent.timeline))
            calls_notice(thread, &family->call, call);
    }
}

RARE static void on_resource(__u32 id, const struct cupti_resource *resource)
{
    if (id == CUPTI_GRAPH_NODE_CREATED) {
        launch_captured();
        leak_note_node();
    } else if (id == CUPTI_MODULE_UNLOADING) {
        agent.module_epoch++;
    }
    if (!(enabled & LOADED_CODE))
        return;
    if (id == CUPTI_CONTEXT_CREATED)
        pc_sampling_add_context(resource->context);
    else if (id == CUPTI_CONTEXT_ENDING)
        pc_sampling_remove_context(resource->context);
    else if (id == CUPTI_MODULE_LOADED)
        cubins_add(resource->module);
    else if (id == CUPTI_MODULE_UNLOADING)
        cubins_remove(resource->module);
}

static void dispatch(void *user, __u32 domain, __u32 id, const void *data)
{
    bool is_call = domain == CUPTI_DRIVER || domain == CUPTI_RUNTIME;

    (void)user;
    if (RELAXED(agent.forked) || id >= CUPTI_CALL_LIMIT)
        return;

    struct thread *thread = is_call ? thread_self() : NULL;
    int *error_number = thread ? thread->error_number : &errno, saved_errno = *error_number;
    if (is_call)
        on_call(thread, domain, id, data);
    else if (domain == CUPTI_RESOURCE)
        on_resource(id, data);
    *error_number = saved_errno;
}

static int enable(enum cupti_domain domain, __u32 id)
{
    return CUPTI_CALL(EnableCallback, true, cupti.subscriber, domain, id);
}

int callbacks_subscribe(void)
{
    for (size_t i = 0; i < COUNT_OF(launches); i++)
        launch_by_id[launches[i].domain][launches[i].id] = &launches[i];
    if (CUPTI_CALL(Subscribe, &cupti.subscriber, dispatch, NULL))
        return -EIO;
    return enable(CUPTI_RESOURCE, CUPTI_GRAPH_NODE_CREATED)
               ?: enable(CUPTI_RESOURCE, CUPTI_MODULE_UNLOADING);
}

static int enable_launches(enum cupti_domain domain)
{
    for (const struct launch_call *call = launches; call < launches + COUNT_OF(launches); call++) {
        bool is_known = cupti.version >= CUPTI_VERSION_13_0 || domain != CUPTI_RUNTIME ||
                        call->id < CUPTI_FIRST_RUNTIME_13_CALL;
        if (call->domain == domain && is_known && enable(domain, call->id))
            return -EIO;
    }
    return 0;
}

static const struct family *family_of(__u32 id, unsigned sets)
{
    const char *function = NULL;

    if (cupti.GetCallbackName(CUPTI_DRIVER, id, &function) != CUPTI_OK || !function)
        return NULL;
    for (const struct family *family = families; family < families + COUNT_OF(families); family++) {
        unsigned own = (family->call.kind ? TIMELINE_CALLS : 0) |
                       (family->passage ? GPU_WORK_CALLS : 0) |
                       (family->passage >= CAPTURE_START ? LOADED_CODE : 0);
        if (own & sets && strncmp(function, family->prefix, strlen(family->prefix)) == 0)
            return family;
    }
    return NULL;
}

/* A CUPTI that is newer than the driver names calls that it then refuses to enable. */
static int enable_families(unsigned sets)
{
    for (__u32 id = 1; id < CUPTI_CALL_LIMIT; id++) {
        const struct family *known = family_by_id[id], *family = known ? NULL : family_of(id, sets);

        if (!family)
            continue;
        family_by_id[id] = family;

        int result = cupti.EnableCallback(true, cupti.subscriber, CUPTI_DRIVER, id);
        if (result != CUPTI_E_INVALID_PARAMETER && cupti_check(result, "cuptiEnableCallback"))
            return -EIO;
    }
    return 0;
}

int callbacks_enable(unsigned sets)
{
    int error = 0;

    sets &= ~enabled;
    enabled |= sets;
    if (sets & (GPU_WORK_CALLS | TIMELINE_CALLS | LOADED_CODE))
        error = enable_families(sets);
    if (sets & DRIVER_LAUNCHES)
        error = error ?: enable_launches(CUPTI_DRIVER);
    if (sets & RUNTIME_LAUNCHES)
        error = error ?: enable_launches(CUPTI_RUNTIME);
    if (sets & LOADED_CODE)
        error = error ?: enable(CUPTI_RESOURCE, CUPTI_CONTEXT_CREATED) ?: enable(CUPTI_RESOURCE, CUPTI_CONTEXT_ENDING) ?: enable(CUPTI_RESOURCE, CUPTI_MODULE_LOADED);
    return error;
}
