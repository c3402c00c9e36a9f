#include "agent/cupti/tracing.h"

#include "agent/base/barrier.h"
#include "agent/base/log.h"
#include "agent/base/problems.h"
#include "agent/cupti/callbacks.h"
#include "agent/cupti/kinds.h"
#include "agent/cupti/state.h"

#define HOLDING_NS (20 * NS_PER_MS)
#define WATCHING_NS (500 * NS_PER_MS)
#define POLL_NS (200 * NS_PER_US)

bool tracing_is_continuous(const struct cupti_session *session)
{
    return session->tracing.is_continuous;
}

bool tracing_is_held(const struct cupti_session *session, enum trace_flag flag)
{
    return session->tracing.holders[__builtin_ctz(flag)];
}

enum window tracing_open_window(struct cupti_session *session)
{
    if (session->tracing.is_continuous)
        return WINDOW_NOT_NEEDED;
    if (!kinds_hold(session, KERNEL_RECORDS))
        return WINDOW_OPEN;
    kinds_release(session, KERNEL_RECORDS);
    return NO_WINDOW;
}

void tracing_close_window(struct cupti_session *session, enum window window)
{
    if (window == WINDOW_OPEN)
        kinds_release(session, KERNEL_RECORDS);
}

/* Busy threads must be held. A copy that waits for the GPU is waited for with nobody held. */
static bool close_barrier_between_copies(void)
{
    uint64_t deadline = now_ns() + WATCHING_NS;

    for (uint64_t patience = HOLDING_NS; !barrier_close(patience); patience = 0) {
        if (now_ns() > deadline)
            return false;
        sleep_ns(POLL_NS);
    }
    return true;
}

/*
 * Under a thread that is in a copy call, this switch can crash CUPTI or leave a record unfinished.
 */
static int trace_transfers(struct cupti_session *session, bool on)
{
    if (on == session->tracing.has_transfers ||
        (!on && (session->is_visit || has_quirk(session->cupti, QUIRK_CANNOT_STOP_TRACING))))
        return 0;
    if (callbacks_watch_calls(session))
        return -EIO;
    if (!close_barrier_between_copies())
        return -EAGAIN;

    int error = kinds_hold(session, KERNEL_RECORDS | (on ? TRANSFER_RECORDS : 0));
    kinds_release(session, KERNEL_RECORDS | (on ? 0 : TRANSFER_RECORDS));
    barrier_open();
    session->tracing.has_transfers = on;
    log_debug("transfers are %s traced", on ? "now" : "no longer");
    return error;
}

static bool need_transfers(const struct cupti_session *session, unsigned flags)
{
    return flags & TRACE_TRANSFERS || (flags & TRACE_TRANSFERS_IF_LEAKY &&
                                       has_quirk(session->cupti, QUIRK_LEAKS_AT_TRANSFER_NODES));
}

void tracing_tend(struct cupti_session *session)
{
    unsigned flags = 0;

    for (unsigned bit = 0; bit < TRACE_FLAGS; bit++)
        flags |= session->tracing.holders[bit] ? 1U << bit : 0;
    if (flags && session->leaks.has_seen_node)
        flags |= TRACE_TRANSFERS_IF_LEAKY;
    trace_transfers(session, agent.state != GPUTAP_OFF && need_transfers(session, flags));
}

static unsigned kinds_of(unsigned flags)
{
    return (flags & TRACE_KERNELS ? KERNEL_RECORDS : 0) |
           (flags & TRACE_STREAMS ? STREAM_RECORDS : 0);
}

static int change_hold(struct cupti_session *session, unsigned *held, unsigned wanted)
{
    unsigned added = wanted & ~*held, dropped = *held & ~wanted;
    int error = need_transfers(session, added) ? trace_transfers(session, true) : 0;

    if (error || wanted == *held)
        return error;
    for (unsigned bit = 0; bit < TRACE_FLAGS; bit++)
        session->tracing.holders[bit] += (added >> bit & 1) - (dropped >> bit & 1);
    *held = wanted;
    error = kinds_hold(session, kinds_of(added));
    kinds_release(session, kinds_of(dropped));
    return error;
}

/* One window is opened at once, to learn whether tracing works and have CUPTI set itself up. */
static int start_sampling(struct cupti_session *session)
{
    if (session->tracing.is_continuous)
        return change_hold(session, &session->tracing.continuous_hold,
                           TRACE_KERNELS | TRACE_TRANSFERS_IF_LEAKY);
    if (session->leaks.has_seen_node && need_transfers(session, TRACE_TRANSFERS_IF_LEAKY))
        trace_transfers(session, true);

    enum window window = tracing_open_window(session);
    tracing_close_window(session, window);
    return window ? 0 : -EIO;
}

static void stop_sampling(struct cupti_session *session)
{
    if (session->is_visit || !has_quirk(session->cupti, QUIRK_CANNOT_STOP_TRACING)) {
        change_hold(session, &session->tracing.continuous_hold, 0);
    } else if (!session->tracing.has_warned && !*fault_reason()) {
        log_warning(
            "the collector has left, but this CUPTI cannot safely stop tracing, and launches "
            "stay slower until the program restarts; CUPTI 13.0 Update 1 and later can");
        session->tracing.has_warned = true;
    }
}

int tracing_hold(struct cupti_session *session, unsigned *held, unsigned wanted)
{
    bool starts = wanted & ~*held & TRACE_PICKS, stops = *held & ~wanted & TRACE_PICKS;
    int error = (starts ? start_sampling(session) : 0) ?: change_hold(session, held, wanted);

    if (stops && !tracing_is_held(session, TRACE_PICKS))
        stop_sampling(session);
    return error;
}

int tracing_begin_visit(struct cupti_session *session)
{
    session->tracing.has_transfers = true;
    return kinds_hold(session, KERNEL_RECORDS | TRANSFER_RECORDS);
}

void tracing_settle(struct cupti_session *session, bool is_continuous)
{
    session->tracing.is_continuous = is_continuous;
    if (!is_continuous)
        change_hold(session, &session->tracing.continuous_hold, 0);
    kinds_release(session, KERNEL_RECORDS);
}

/* A forced flush would take buffers away from under the copies that are filling them, too. */
void tracing_force_flush(struct cupti_session *session)
{
    if (!session->tracing.has_transfers) {
        kinds_force_flush(session);
    } else if (barrier_close(0)) {
        kinds_force_flush(session);
        barrier_open();
    }
}
