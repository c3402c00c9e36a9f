#include "agent/transfers.h"

#include "agent/gate.h"
#include "agent/kinds.h"
#include "agent/log.h"
#include "common/base.h"

#define HOLDING_NS (20 * NS_PER_MS)
#define WATCHING_NS (500 * NS_PER_MS)
#define POLL_NS (200 * NS_PER_US)

static bool is_on;

bool transfers_are_traced(void)
{
    return is_on;
}

/* Busy threads must be held. A copy that waits for the GPU is waited for with nobody held. */
static bool close_gate(void)
{
    uint64_t deadline = now_ns() + WATCHING_NS;

    for (uint64_t patience = HOLDING_NS; !gate_close(patience); patience = 0) {
        if (now_ns() > deadline)
            return false;
        sleep_ns(POLL_NS);
    }
    return true;
}

int transfers_trace(bool on)
{
    if (on == is_on || (!on && !kinds_can_stop()))
        return 0;
    if (gate_prepare())
        return -EIO;
    if (!close_gate())
        return -EAGAIN;

    int error = kinds_hold(TRACE_KERNELS | (on ? TRACE_TRANSFERS : 0));
    kinds_release(TRACE_KERNELS | (on ? 0 : TRACE_TRANSFERS));
    gate_open();
    is_on = on;
    log_debug("transfers are %s traced", on ? "now" : "no longer");
    return error;
}
