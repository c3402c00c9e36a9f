#include "agent/callbacks.h"

#include "agent/calls.h"
#include "agent/cupti.h"
#include "agent/launch.h"
#include "agent/state.h"
#include "common/base.h"

static const struct launch_call calls[] = {
#define CALL(domain, id, name, layout) {CUPTI_##domain, id, LAYOUT_##layout},
    CUPTI_LAUNCH_CALLS(CALL)};

static const struct launch_call *call_by_id[CUPTI_RUNTIME + 1][CUPTI_LAUNCH_CALL_LIMIT];

static struct host_call host_calls[CUPTI_CALL_LIMIT];

static void dispatch(void *user, __u32 domain, __u32 id, const void *data)
{
    int saved_errno = errno;

    (void)user;
    if (domain == CUPTI_RESOURCE) {
        if (id == CUPTI_GRAPH_NODE_CREATED)
            launch_captured();
        else if (id == CUPTI_MODULE_UNLOADING)
            agent.module_epoch++;
    } else if (domain <= CUPTI_RUNTIME && id < CUPTI_LAUNCH_CALL_LIMIT && call_by_id[domain][id]) {
        if (((const struct cupti_call *)data)->site == CUPTI_ENTER)
            launch_enter(call_by_id[domain][id], data);
        else
            launch_exit(call_by_id[domain][id], data);
    } else if (RELAXED(agent.timeline) && domain == CUPTI_DRIVER && id < CUPTI_CALL_LIMIT &&
               host_calls[id].kind) {
        calls_notice(&host_calls[id], data);
    }
    errno = saved_errno;
}

static int enable(enum cupti_domain domain, __u32 id)
{
    return CUPTI_CALL(EnableCallback, true, cupti.subscriber, domain, id);
}

int callbacks_subscribe(void)
{
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        call_by_id[calls[i].domain][calls[i].id] = &calls[i];
    if (CUPTI_CALL(Subscribe, &cupti.subscriber, dispatch, NULL) ||
        enable(CUPTI_RESOURCE, CUPTI_GRAPH_NODE_CREATED))
        return -EIO;
    return enable(CUPTI_RESOURCE, CUPTI_MODULE_UNLOADING);
}

static bool is_known_to_cupti(const struct launch_call *call)
{
    return cupti.version >= CUPTI_VERSION_13_0 || call->domain != CUPTI_RUNTIME ||
           call->id < CUPTI_FIRST_RUNTIME_13_CALL;
}

int callbacks_enable(enum cupti_domain domain)
{
    static bool enabled[CUPTI_RUNTIME + 1];

    if (enabled[domain])
        return 0;
    enabled[domain] = true;
    for (const struct launch_call *call = calls; call < calls + COUNT_OF(calls); call++)
        if (call->domain == domain && is_known_to_cupti(call) && enable(domain, call->id))
            return -EIO;
    return 0;
}

int callbacks_enable_host_calls(void)
{
    static bool enabled;
    const char *function;

    for (__u32 id = 1; id < CUPTI_CALL_LIMIT && !enabled; id++)
        if (cupti.GetCallbackName(CUPTI_DRIVER, id, &function) == CUPTI_OK && function &&
            host_call_describe(&host_calls[id], function) && enable(CUPTI_DRIVER, id))
            return -EIO;
    enabled = true;
    return 0;
}
