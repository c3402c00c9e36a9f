#include "agent/callbacks.h"

#include "agent/cupti.h"
#include "agent/launch.h"
#include "agent/state.h"
#include "common/base.h"

#define PIN_POLL_NS (50 * NS_PER_US)

/* Driver calls come first: they are turned on first and off last, so none is missed inside one. */
static const struct launch_call calls[] = {
#define CALL(domain, id, name, layout) {CUPTI_##domain, id, LAYOUT_##layout},
    CUPTI_LAUNCH_CALLS(CALL)};

static const struct launch_call *call_by_id[CUPTI_RUNTIME + 1][CUPTI_LAUNCH_CALL_LIMIT];

static struct {
    bool enabled; /* worker only */
    atomic_bool closing;
    atomic_uint pins;
} kinds[LAUNCH_KINDS];

static _Atomic uint32_t marker_id;
static atomic_bool marker_seen;

static void dispatch(void *user, __u32 domain, __u32 id, const void *data)
{
    int saved_errno = errno;

    (void)user;
    if (domain == CUPTI_RESOURCE) {
        if (id == CUPTI_GRAPH_NODE_CREATED)
            launch_captured();
        else if (id == CUPTI_MODULE_UNLOADING)
            agent.module_epoch++;
    } else if (domain == CUPTI_DRIVER && id == CUPTI_DRIVER_GET_VERSION) {
        marker_id = ((const struct cupti_call *)data)->correlation_id;
        marker_seen = true;
    } else if (domain <= CUPTI_RUNTIME && id < CUPTI_LAUNCH_CALL_LIMIT && call_by_id[domain][id]) {
        if (((const struct cupti_call *)data)->site == CUPTI_ENTER)
            launch_enter(call_by_id[domain][id], data);
        else
            launch_exit(call_by_id[domain][id], data);
    }
    errno = saved_errno;
}

int callbacks_subscribe(void)
{
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        call_by_id[calls[i].domain][calls[i].id] = &calls[i];
    return CUPTI_CALL(Subscribe, &cupti.subscriber, dispatch, NULL);
}

static int switch_call(const struct launch_call *call, enum launch_kind kind, bool enable)
{
    if (launch_kind_of(call) != kind)
        return 0;
    if (call->domain == CUPTI_RUNTIME && call->id >= CUPTI_FIRST_RUNTIME_13_CALL &&
        cupti.version < CUPTI_VERSION_13_0)
        return 0;
    return CUPTI_CALL(EnableCallback, enable, cupti.subscriber, call->domain, call->id);
}

int callbacks_enable(enum launch_kind kind)
{
    if (kinds[kind].enabled)
        return 0;
    agent.count_epoch++;
    kinds[kind].enabled = true;
    kinds[kind].closing = false;
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        if (switch_call(&calls[i], kind, true))
            return -EIO;
    return 0;
}

bool callbacks_disable(enum launch_kind kind, uint64_t patience_ns)
{
    if (!kinds[kind].enabled)
        return true;
    kinds[kind].closing = true;
    for (uint64_t deadline = now_ns() + patience_ns; kinds[kind].pins; sleep_ns(PIN_POLL_NS)) {
        if (now_ns() > deadline) {
            kinds[kind].closing = false;
            return false;
        }
    }
    for (size_t i = COUNT_OF(calls); i-- > 0;)
        switch_call(&calls[i], kind, false);
    kinds[kind].enabled = false;
    return true;
}

int callbacks_enable_others(bool enable)
{
    static const __u32 others[][2] = {{CUPTI_RESOURCE, CUPTI_GRAPH_NODE_CREATED},
                                      {CUPTI_RESOURCE, CUPTI_MODULE_UNLOADING},
                                      {CUPTI_DRIVER, CUPTI_DRIVER_GET_VERSION}};
    int error = 0;

    agent.module_epoch++; /* unloads go unseen while these are off */
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (CUPTI_CALL(EnableCallback, enable, cupti.subscriber, others[i][0], others[i][1]))
            error = -EIO;
    return error;
}

bool callbacks_read_correlation_id(uint32_t *id)
{
    int version;

    marker_seen = false;
    if (cupti.driver_version)
        cupti.driver_version(&version);
    *id = marker_id;
    return marker_seen;
}

bool callbacks_pin(enum launch_kind kind)
{
    kinds[kind].pins++;
    if (!kinds[kind].closing)
        return true;
    kinds[kind].pins--;
    return false;
}

void callbacks_unpin(enum launch_kind kind)
{
    kinds[kind].pins--;
}
