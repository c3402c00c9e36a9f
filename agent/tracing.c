#include "agent/tracing.h"

#include <pthread.h>

#include "agent/cupti.h"
#include "agent/log.h"
#include "agent/options.h"
#include "agent/problems.h"
#include "agent/state.h"
#include "agent/transfers.h"
#include "common/cupti_find.h"

/* CUPTI wants its switches thrown one at a time. Only traced launches take this lock. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned windows;
static bool traces_kernels;

static bool continuous, can_stop;
static _Atomic unsigned long_windows; /* a bit each */

bool tracing_is_continuous(void)
{
    return continuous;
}

bool tracing_has_long_window(void)
{
    return long_windows;
}

int tracing_switch(uint32_t kind, bool on)
{
    pthread_mutex_lock(&lock);
    int error = on         ? CUPTI_CALL(ActivityEnable, kind)
                : can_stop ? CUPTI_CALL(ActivityDisable, kind)
                           : 0;
    pthread_mutex_unlock(&lock);
    return error;
}

/* A window that fails to open must still be closed. */
static int change_windows(int change)
{
    int cancel_state, error = 0;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&lock);
    windows += (unsigned)change;
    if (change > 0 && !traces_kernels) {
        error = CUPTI_CALL(ActivityEnable, CUPTI_KIND_CONCURRENT_KERNEL);
        traces_kernels = !error;
    } else if (!windows && traces_kernels && can_stop) {
        traces_kernels = false;
        CUPTI_CALL(ActivityDisable, CUPTI_KIND_CONCURRENT_KERNEL);
    }
    pthread_mutex_unlock(&lock);
    pthread_setcancelstate(cancel_state, NULL);
    return error;
}

bool tracing_open_window(void)
{
    if (continuous || !change_windows(1))
        return true;
    change_windows(-1);
    return false;
}

void tracing_close_window(void)
{
    if (!continuous)
        change_windows(-1);
}

void tracing_tidy(void)
{
    if (can_stop && !long_windows)
        transfers_wind_down();
}

int tracing_keep_open(enum long_window reason, bool open)
{
    bool is_timeline = reason == FOR_TIMELINE, leaks = cupti.version >= CUPTI_VERSION_12_9;

    if (open == (long_windows >> reason & 1))
        return 0;
    if (open && (is_timeline || leaks) && transfers_start())
        return -EIO;
    long_windows ^= 1U << reason;

    int error = is_timeline ? tracing_switch(CUPTI_KIND_STREAM, open) : 0;
    return change_windows(open ? 1 : -1) ?: error;
}

/* It would take buffers away from under the calls that are filling them. */
void tracing_force_flush(void)
{
    pthread_mutex_lock(&lock);
    if (!traces_kernels && !transfers_are_traced())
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

    int error = change_windows(1);
    change_windows(-1);
    return error;
}

void tracing_stop(void)
{
    static bool has_warned;

    tracing_keep_open(FOR_ALL_LAUNCHES, false);
    if (can_stop) {
        tracing_keep_open(FOR_CONTINUITY, false);

    } else if (long_windows && !has_warned && !*fault_reason()) {
        log_warning(
            "the collector has left, but this CUPTI cannot safely stop tracing, and launches "
            "stay slower until the program restarts; CUPTI 13.0 Update 1 and later can");
        has_warned = true;
    }
}
