#include "agent/transfers.h"

#include "agent/callbacks.h"
#include "agent/cupti.h"
#include "agent/gate.h"
#include "agent/log.h"
#include "agent/records.h"
#include "agent/state.h"
#include "agent/tracing.h"

#define PATIENCE_NS (20 * NS_PER_MS) /* for the gate, and again for the records */
#define LONGEST_PAUSE_NS (2 * NS_PER_S)
#define GIVE_UP_NS (60 * NS_PER_S) /* the program's speed matters more than later profiles */

static const __u32 kinds[] = {CUPTI_KIND_COPY, CUPTI_KIND_MEMSET, CUPTI_KIND_PEER_COPY};
static size_t kinds_on;
static uint64_t unneeded_ns, next_try_ns;

int transfers_start(void)
{
    unneeded_ns = 0;
    for (; kinds_on < COUNT_OF(kinds); kinds_on++)
        if (tracing_switch(kinds[kinds_on], true))
            return -EIO;
    return 0;
}

bool transfers_are_traced(void)
{
    return kinds_on;
}

static void stop(void)
{
    while (kinds_on)
        tracing_switch(kinds[--kinds_on], false);
    log_debug("transfers are no longer traced");
}

/* With new calls held back, none is in flight once CUPTI has returned every buffer. */
static void try_to_stop(void)
{
    records_take_all(0); /* the bulk of them, while nobody waits */
    if (!gate_close(PATIENCE_NS))
        return;
    if (records_take_all(PATIENCE_NS))
        stop();
    gate_open();
}

void transfers_wind_down(void)
{
    uint64_t now = now_ns();

    if (!kinds_on)
        return;
    if (agent.state == GPUTAP_OFF || (unneeded_ns && now - unneeded_ns > GIVE_UP_NS)) {
        stop();
    } else if (!unneeded_ns) {
        /* The gate knows nothing of calls that began before its callbacks. They get a tick. */
        callbacks_enable(DRIVER_LAUNCHES | GPU_WORK_CALLS);
        unneeded_ns = next_try_ns = now;
    } else if (now >= next_try_ns) {
        next_try_ns = now + MIN((now - unneeded_ns) / 2, LONGEST_PAUSE_NS);
        try_to_stop();
    }
}
