#include "agent/tracing.h"

#include <pthread.h>

#include "agent/cupti.h"
#include "agent/log.h"
#include "agent/options.h"
#include "agent/problems.h"
#include "common/cupti_find.h"

static bool continuous, can_stop;

/* CUPTI wants its switches thrown one at a time. Only traced launches take this lock. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned windows;
static bool kept_open; /* worker only */

bool tracing_is_continuous(void)
{
    return continuous;
}

static bool change_windows(bool open)
{
    int cancel_state, error = 0;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&lock);
    if (open) {
        if (windows == 0)
            error = CUPTI_CALL(ActivityEnable, CUPTI_KIND_CONCURRENT_KERNEL);
        windows += !error;
    } else if (--windows == 0) {
        CUPTI_CALL(ActivityDisable, CUPTI_KIND_CONCURRENT_KERNEL);
    }
    pthread_mutex_unlock(&lock);
    pthread_setcancelstate(cancel_state, NULL);
    return !error;
}

bool tracing_open_window(void)
{
    return continuous || change_windows(true);
}

void tracing_close_window(void)
{
    if (!continuous)
        change_windows(false);
}

static void set_long_window(bool open)
{
    if (open != kept_open && change_windows(open))
        kept_open = open;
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
    if (is_late && cupti.version < CUPTI_VERSION_12_9) {
        fault(ENOTSUP,
              "CUPTI %s can crash a program that is already running; start the program "
              "under `gputap record`, or with GPUTAP_START=load, or use CUPTI 12.9 or later",
              name);
        return -ENOTSUP;
    }
    continuous = !can_stop || options.tracing == TRACING_CONTINUOUS;
    log_debug("tracing %s", continuous ? "continuously" : "in windows");
    return 0;
}

/* In windows too, it opens one: to learn now if tracing works, and have CUPTI set itself up here.
 */
int tracing_start(void)
{
    /* From 12.9 on, CUPTI leaks at each traced replay of a copy or memset node unless it traces
     * those too. */
    if (!can_stop && !kept_open && cupti.version >= CUPTI_VERSION_12_9 &&
        (CUPTI_CALL(ActivityEnable, CUPTI_KIND_COPY) ||
         CUPTI_CALL(ActivityEnable, CUPTI_KIND_MEMSET)))
        return -EIO;
    set_long_window(true);
    if (!kept_open)
        return -EIO;
    tracing_keep_open(false);
    return 0;
}

void tracing_keep_open(bool open)
{
    if (!continuous)
        set_long_window(open);
}

void tracing_stop(void)
{
    static bool has_warned;

    if (can_stop) {
        set_long_window(false);
    } else if (kept_open && !has_warned && !*fault_reason()) {
        log_warning(
            "the collector has left, but this CUPTI cannot safely stop tracing, and launches "
            "stay slower until the program restarts; CUPTI 13.0 Update 1 and later can");
        has_warned = true;
    }
}
