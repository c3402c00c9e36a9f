#include "agent/tracing.h"

#include "agent/cupti.h"
#include "agent/gate.h"
#include "agent/kinds.h"
#include "agent/leak.h"
#include "agent/log.h"
#include "agent/options.h"
#include "agent/problems.h"
#include "agent/state.h"
#include "agent/transfers.h"
#include "common/cupti_find.h"
#include "common/cupti_quirks.h"

static bool continuous, is_sampling;
static _Atomic unsigned long_windows; /* a bit each */

bool tracing_is_continuous(void)
{
    return continuous;
}

bool tracing_has_long_window(void)
{
    return long_windows;
}

bool tracing_open_window(void)
{
    if (continuous || !kinds_hold(TRACE_KERNELS))
        return true;
    kinds_release(TRACE_KERNELS);
    return false;
}

void tracing_close_window(void)
{
    if (!continuous)
        kinds_release(TRACE_KERNELS);
}

/*
 * A timeline shows them. The others cannot wait for the first graph: CUPTI refuses the switch
 * inside a PC window, and continuous tracing would leak at every replay until then.
 */
static bool needs_transfers(unsigned windows)
{
    unsigned others = 1U << FOR_PC_SAMPLING | 1U << FOR_CONTINUITY;

    return windows >> FOR_TIMELINE & 1 || (windows & others && cupti.version >= CUPTI_VERSION_12_9);
}

void tracing_tidy(void)
{
    bool traces = is_sampling || long_windows;

    transfers_trace(agent.state != GPUTAP_OFF &&
                    (needs_transfers(long_windows) || (traces && leak_needs_transfers())));
}

int tracing_keep_open(enum long_window reason, bool open)
{
    unsigned set = TRACE_KERNELS | (reason == FOR_TIMELINE ? TRACE_STREAMS : 0);

    if (open == (long_windows >> reason & 1))
        return 0;

    int error = open && needs_transfers(1U << reason) ? transfers_trace(true) : 0;
    if (error)
        return error;
    long_windows ^= 1U << reason;
    if (open)
        return kinds_hold(set);
    kinds_release(set);
    return 0;
}

/* It would take buffers away from under the copies that are filling them, too. */
void tracing_force_flush(void)
{
    if (!transfers_are_traced()) {
        kinds_force_flush();
    } else if (gate_close(0)) {
        kinds_force_flush();
        gate_open();
    }
}

int tracing_choose_mode(bool is_late)
{
    bool can_stop = kinds_can_stop();
    char name[32];

    cupti_version_name(cupti.version, name);
    if (!can_stop && options.tracing == TRACING_WINDOWS) {
        fault(ENOTSUP,
              "GPUTAP_TRACING=windows, and trace windows are unsafe with CUPTI %s; use "
              "CUPTI 13.0 Update 1 or later",
              name);
        return -ENOTSUP;
    }
    if (cupti.version >= CUPTI_VERSION_12_9 && cupti.version < CUPTI_VERSION_13_0 &&
        options.tracing != TRACING_CONTINUOUS) {
        fault(ENOTSUP,
              "CUPTI %s can fail a program that launches graphs from several threads; use 13.0 "
              "Update 1 or later, or set GPUTAP_TRACING=continuous if one thread launches them all",
              name);
        return -ENOTSUP;
    }
    if (is_late && cupti.version < CUPTI_VERSION_12_9) {
        fault(
            ENOTSUP,
            "CUPTI %s can crash a program that is already running; start the program "
            "under `gputap record`, or with GPUTAP_START=load, or use CUPTI 13.0 Update 1 or later",
            name);
        return -ENOTSUP;
    }
    continuous = !can_stop || options.tracing == TRACING_CONTINUOUS;
    log_debug("tracing %s", continuous ? "continuously" : "in windows");
    return 0;
}

/* In windows too it opens one, to learn now if tracing works and have CUPTI set itself up here. */
int tracing_start(void)
{
    if (continuous)
        return tracing_keep_open(FOR_CONTINUITY, true);
    is_sampling = true;
    tracing_tidy();
    if (!tracing_open_window())
        return -EIO;
    tracing_close_window();
    return 0;
}

void tracing_stop(void)
{
    static bool has_warned;

    is_sampling = false;
    tracing_keep_open(FOR_ALL_LAUNCHES, false);
    if (kinds_can_stop()) {
        tracing_keep_open(FOR_CONTINUITY, false);
    } else if (long_windows && !has_warned && !*fault_reason()) {
        log_warning(
            "the collector has left, but this CUPTI cannot safely stop tracing, and launches "
            "stay slower until the program restarts; CUPTI 13.0 Update 1 and later can");
        has_warned = true;
    }
}
