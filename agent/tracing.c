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

#define GATE_PATIENCE_NS (20 * NS_PER_MS)
#define UNTIDY_NS NS_PER_S
#define UNSEEN_CALLS_NS (2 * NS_PER_MS) /* for those that began before the gate's callbacks */
#define CROWDED_HANDOVERS 4             /* in a tick */

/*
 * If a kind of transfer is switched under a thread that is making one, its record never ends, and
 * holds back all of that thread's later ones. So those kinds wait at the gate, and until they have
 * been switched things are untidy.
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

static bool continuous, can_stop, expects_graphs;
static _Atomic unsigned long_windows; /* a bit each */

/*
 * CUPTI leaks at each traced replay of a copy or memset node, unless it traces those too. Where
 * several threads make transfers they cannot be switched that often, and stay on.
 */
static _Atomic enum trace_scope graph_scope = TRACE_KERNELS;
static atomic_bool keeps_transfers;

bool tracing_is_continuous(void)
{
    return continuous;
}

bool tracing_has_long_window(void)
{
    return long_windows;
}

static bool is_wanted(const struct kind *kind)
{
    return kind->windows || (keeps_transfers && kind->scope == TRACE_TRANSFERS) ||
           (kind->is_on && !can_stop);
}

static int throw_switches(bool on)
{
    bool was_closed = gate_is_mine(), is_closed = was_closed, is_left = false;
    int error = 0;

    for (size_t i = 0; i < COUNT_OF(kinds) && !error; i++) {
        struct kind *kind = &kinds[on ? i : COUNT_OF(kinds) - 1 - i];

        if (is_wanted(kind) != on || kind->is_on == on)
            continue;
        if (kind->is_transfer && !is_closed &&
            (is_left || !(is_closed = gate_close(IN_TRANSFER, 0)))) {
            is_left = true;
        } else if (on) {
            error = CUPTI_CALL(ActivityEnable, kind->number);
            kind->is_on = !error;
        } else {
            kind->is_on = false;
            CUPTI_CALL(ActivityDisable, kind->number);
        }
    }
    if (is_closed && !was_closed)
        gate_open();
    is_untidy |= is_left;
    return error;
}

/* A window that fails to open must still be closed. */
static int change_windows(enum trace_scope scope, int change)
{
    int cancel_state, error = 0;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&lock);
    for (struct kind *kind = kinds; kind < kinds + COUNT_OF(kinds); kind++)
        kind->windows += kind->scope <= scope ? (unsigned)change : 0;
    if (!change)
        is_untidy = false;
    if (change >= 0 && agent.state != GPUTAP_OFF)
        error = throw_switches(true);
    if (change <= 0)
        throw_switches(false);
    pthread_mutex_unlock(&lock);
    pthread_setcancelstate(cancel_state, NULL);
    return error ?: agent.state == GPUTAP_OFF ? -EIO : 0;
}

/* Where threads take turns, the gate is never empty unless they are made to wait. */
static int change_patiently(enum trace_scope scope, int change)
{
    bool is_closed = gate_close(IN_TRANSFER, GATE_PATIENCE_NS);
    int error = change_windows(scope, change);

    if (is_closed)
        gate_open();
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

void tracing_insist_on_tidy(void)
{
    static uint64_t tidy_ns;
    uint64_t now = now_ns();

    if (is_untidy && now - tidy_ns < UNTIDY_NS)
        return;
    tidy_ns = now;
    if (is_untidy)
        change_patiently(TRACE_NOTHING, 0);
}

static int watch_transfers(void)
{
    static bool is_watching;

    if (is_watching || !can_stop)
        return 0;
    is_watching = true;

    int error = callbacks_enable(DRIVER_LAUNCHES | TRANSFER_CALLS);
    sleep_ns(UNSEEN_CALLS_NS);
    return error;
}

static void keep_transfers(bool keep)
{
    if (atomic_exchange(&keeps_transfers, keep) != keep)
        change_patiently(TRACE_NOTHING, 0);
}

/* The first call only starts to watch who makes transfers. */
int tracing_expect_graphs(void)
{
    if (continuous)
        return 0;
    if (gate_take_handovers() > CROWDED_HANDOVERS && expects_graphs)
        keep_transfers(true);
    graph_scope = expects_graphs && !keeps_transfers ? TRACE_TRANSFERS : TRACE_KERNELS;
    expects_graphs = true;
    return watch_transfers();
}

int tracing_keep_open(enum long_window reason, bool open)
{
    enum trace_scope scope = reason == FOR_TIMELINE ? TRACE_EVERYTHING : TRACE_TRANSFERS;

    if (open == (long_windows >> reason & 1))
        return 0;
    if (reason != FOR_TIMELINE && cupti.version < CUPTI_VERSION_12_9)
        scope = TRACE_KERNELS; /* which does not leak there */
    if (open && watch_transfers())
        return -EIO;
    long_windows ^= 1U << reason;
    int error = change_patiently(scope, open ? 1 : -1);
    return open ? error : 0;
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
    keep_transfers(false);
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
        graph_scope = TRACE_KERNELS;
        expects_graphs = false;
        keep_transfers(false);
    } else if (long_windows && !has_warned && !*fault_reason()) {
        log_warning(
            "the collector has left, but this CUPTI cannot safely stop tracing, and launches "
            "stay slower until the program restarts; CUPTI 13.0 Update 1 and later can");
        has_warned = true;
    }
}
