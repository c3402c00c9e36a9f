#include "agent/status.h"

#include <stdio.h>

#include "agent/base/driver.h"
#include "agent/base/options.h"
#include "agent/base/problems.h"
#include "agent/cupti/leaks.h"
#include "agent/cupti/tracing.h"
#include "agent/front/contexts.h"
#include "agent/output/devices.h"
#include "agent/output/ledger.h"
#include "agent/output/names.h"
#include "agent/output/probes.h"
#include "agent/requests.h"
#include "agent/stack/autograd.h"
#include "agent/stack/cpython.h"

static uint32_t flags_of(const struct cupti_session *session)
{
    if (!session || cupti_is_visit(session))
        return 0;
    return (tracing_is_continuous(session) ? GPUTAP_CONTINUOUS : 0) |
           (leaks_are_likely(session) ? GPUTAP_LEAKING : 0);
}

void status_send(struct presence *presence, enum gputap_state state, uint32_t flags)
{
    const struct source_context *context = &presence->sources->context;
    const struct cupti_library *cupti = presence->session.cupti;
    struct {
        struct gputap_status status;
        __u64 counters[GPUTAP_COUNTERS];
    } message = {
        .status = {
            .head = MESSAGE_HEAD(GPUTAP_MSG_STATUS, struct gputap_status),
            .time_ns = now_ns(),
            .state = state,
            .flags = flags | flags_of(context->session) |
                     (driver.is_simulated ? GPUTAP_SIMULATED : 0) |
                     (options.stacks && python_is_unreadable() ? GPUTAP_UNKNOWN_PYTHON : 0) |
                     (options.stacks && autograd_is_unreadable() ? GPUTAP_UNKNOWN_PYTORCH : 0) |
                     (contexts_have_shared_gpu() ? GPUTAP_SEVERAL_CONTEXTS : 0) |
                     (context->requests.set & REQUEST_ALL && context->session ? GPUTAP_ALL : 0),
            .cupti_version = cupti_version(cupti),
            .mailbox = (uintptr_t)requests_mailbox(),
            .ledger = ledger_address(),
        }};

    presence_describe(presence, &message.status);
    message.status.names = names_count();
    snprintf(message.status.reason, sizeof message.status.reason, "%s", fault_reason());
    message.status.head.stride = sizeof message.counters[0];
    message.status.head.count = GPUTAP_COUNTERS;
    for (int i = 0; i < GPUTAP_COUNTERS; i++)
        message.counters[i] = agent.counters[i];
    message_flush(&message.status.head);
    if (state != GPUTAP_OFF &&
        agent.counters[GPUTAP_EAGER_LAUNCHES] + agent.counters[GPUTAP_GRAPH_LAUNCHES])
        devices_send();
}
