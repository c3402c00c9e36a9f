#include "agent/tracing.h"

#include <pthread.h>

#include "agent/callbacks.h"
#include "agent/cupti.h"
#include "agent/gate.h"
#include "agent/log.h"
#include "agent/options.h"
#include "agent/problems.h"
#include "agent/state.h"
#include "common/cupti_find.h"

#define GATE_PATIENCE_NS (10 * NS_PER_MS)
#define UNTIDY_NS NS_PER_S

/*
 * If a kind of transfer is turned off under a thread that is making one, its record never ends, and
 * holds back all later ones. So those kinds wait at the gate.
 */
static struct kind {
    const __u32 number;
    const enum trace_scope scope;
    const bool is_transfer;
    bool is_on;
    unsigned windows;
} kinds[] = {
    {CUPTI_KIND_STREAM, TRACE_EVERYTHING, .is_transfer = false},
    {CUPTI_KIND_PEER_COPY, TRACE_EVERYTHING, .is_transfer = true},
    {CUPTI_KIND_COPY, TRACE_TRANSFERS, .is_transfer = true},
    {CUPTI_KIND_MEMSET, TRACE_TRANSFERS, .is_transfer = true},
    {CUPTI_KIND_CONCURRENT_KERNEL, TRACE_KERNELS, .is_transfer = false},
};

/* CUPTI wants its switches thrown one at a time. Only traced launches take this lock. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool is_untidy;
static uint64_t tidy_ns; /* when the worker last found it tidy, or tried to make it so */

static bool continuous, can_stop, expects_graphs;
static _Atomic unsigned long_windows; /* a bit each */

/* CUPTI leaks at each traced replay of a copy or memset node, unless it traces those too. */
static _Atomic enum trace_scope graph_scope = TRACE_KERNELS;

bool tracing_is_continuous(void)
{
    return continuous;
}

bool tracing_has_long_window(void)
{
    return long_windows;
}

static void turn_off_unused(bool was_closed)
{
    bool is_closed = was_closed, is_left = false;

    for (struct kind *kind = kinds + COUNT_OF(kinds); can_stop && kind-- > kinds;) {
        if (kind->windows || !kind->is_on)
            continue;
        if (kind->is_transfer && !is_closed &&
            (is_left || !(is_closed = gate_close(IN_TRANSFER, 0)))) {
            is_left = true;
            continue;
        }
        kind->is_on = false;
        CUPTI_CALL(ActivityDisable, kind->number);
    }
    if (is_closed && !was_closed)
        gate_open();
    is_untidy = is_left;
}

/* A window that fails to open must still be closed. */
static int change_windows(enum trace_scope scope, int change)
{
    int cancel_state, error = 0;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&lock);
    for (struct kind *kind = kinds; kind < kinds + COUNT_OF(kinds); kind++) {
        kind->windows += kind->scope <= scope ? (unsigned)change : 0;
        if (change > 0 && kind->windows && !kind->is_on && !error)
            kind->is_on = !(error = CUPTI_CALL(ActivityEnable, kind->number));
    }
    if (change <= 0)
        turn_off_unused(false);
    pthread_mutex_unlock(&lock);
    pthread_setcancelstate(cancel_state, NULL);
    return error;
}

enum trace_scope tracing_open_window(bool is_graph)
{
    enum trace_scope scope = is_graph ? RELAXED(graph_scope) : TRACE_KERNELS;

    if (continuous || !change_windows(scope, 1))
        return scope;
    change_windows(scope, -1);
    return TRACE_NOTHING;
}

void tracing_close_window(enum trace_scope scope)
{
    if (!continuous)
        change_windows(scope, -1);
}

void tracing_tidy(void)
{
    if (RELAXED(is_untidy))
        change_windows(TRACE_NOTHING, 0);
}

/* Where threads take turns, the gate is never empty unless they are made to wait. */
void tracing_insist_on_tidy(void)
{
    uint64_t now = now_ns();

    if (is_untidy && now - tidy_ns < UNTIDY_NS)
        return;
    tidy_ns = now;
    if (!is_untidy || !gate_close(IN_TRANSFER, GATE_PATIENCE_NS))
        return;
    pthread_mutex_lock(&lock);
    turn_off_unused(true);
    pthread_mutex_unlock(&lock);
    gate_open();
}

/* The scope widens a tick later, when the copies that the gate did not see begin have got far. */
int tracing_expect_graphs(void)
{
    if (continuous)
        return 0;
    if (expects_graphs)
        graph_scope = TRACE_TRANSFERS;
    expects_graphs = true;
    return callbacks_enable(TRANSFER_CALLS);
}

int tracing_keep_open(enum long_window reason, bool open)
{
    enum trace_scope scope = reason == FOR_TIMELINE ? TRACE_EVERYTHING : TRACE_TRANSFERS;

    if (open == (long_windows >> reason & 1))
        return 0;
    if (reason != FOR_TIMELINE && cupti.version < CUPTI_VERSION_12_9)
        scope = TRACE_KERNELS; /* which does not leak there */
    if (open && can_stop && callbacks_enable(TRANSFER_CALLS))
        return -EIO;
    long_windows ^= 1U << reason;
    return change_windows(scope, open ? 1 : -1);
}

static bool is_any_on(void)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (kinds[i].is_on)
            return true;
    return false;
}

/* It would take buffers away from under the launches that are filling them. */
void tracing_force_flush(void)
{
    pthread_mutex_lock(&lock);
    if (!is_any_on())
        CUPTI_CALL(ActivityFlushAll, CUPTI_FLUSH_FORCED);
    pthread_mutex_unlock(&lock);
}

int tracing_choose_mode(bool is_late)
{
    char name[32];

    cupti_version_name(cupti.version, name);
    can_stop = cupti.version >= CUPTI_VERSION_13_0_UPDATE_1;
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

    int error = change_windows(TRACE_KERNELS, 1);
    change_windows(TRACE_KERNELS, -1);
    return error;
}

void tracing_stop(void)
{
    static bool has_warned;

    tracing_keep_open(FOR_ALL_LAUNCHES, false);
    if (can_stop) {
        tracing_keep_open(FOR_CONTINUITY, false);
        tidy_ns = 0;
    } else if (long_windows && !has_warned && !*fault_reason()) {
        log_warning(
            "the collector has left, but this CUPTI cannot safely stop tracing, and launches "
            "stay slower until the program restarts; CUPTI 13.0 Update 1 and later can");
        has_warned = true;
    }
}
