#include "agent/timeline.h"

#include <errno.h>

#include "agent/callbacks.h"
#include "agent/calls.h"
#include "agent/cupti.h"
#include "agent/probes.h"
#include "agent/tracing.h"

static bool is_blocked;

bool timeline_is_blocked(void)
{
    return is_blocked;
}

/* Sends what is sent only once: the streams that exist, and each place's stack. */
static int introduce(void)
{
    static unsigned last_epoch;

    agent.timeline = ++last_epoch;
    return CUPTI_CALL(ActivityEnableAndDump, CUPTI_KIND_STREAM);
}

/* Operations are sent from before tracing starts, and calls from after, so each call has its own.
 */
int timeline_set(bool on)
{
    static bool was_greeting;
    bool is_greeting = PROBE_LISTENERS(gputap_repeat_names), is_new = is_greeting && !was_greeting;

    was_greeting = is_greeting;
    is_blocked = false;
    if (on == agent.sends_operations)
        return on && is_new ? introduce() : 0;
    if (on) {
        agent.sends_operations = true;

        int error = callbacks_enable(TIMELINE_CALLS) ?: tracing_keep_open(FOR_TIMELINE, true);
        is_blocked = error == -EAGAIN;
        agent.sends_operations = !is_blocked;
        return is_blocked ? 0 : error ?: introduce();
    }
    agent.timeline = 0;
    agent.sends_operations = false;
    calls_flush();
    return tracing_keep_open(FOR_TIMELINE, false);
}
