#include "agent/tracing.h"

#include <pthread.h>

#include "agent/cupti.h"
#include "agent/log.h"
#include "agent/options.h"
#include "agent/state.h"

#define GATE_POLL_NS (100 * NS_PER_US)
#define GATE_DRAIN_NS (20 * NS_PER_MS) /* for launches in progress to return */
#define GATE_HOLD_NS (2 * NS_PER_S)    /* the longest that a launch is ever held */

static bool continuous;

/* CUPTI wants its switches thrown one at a time. Only picked launches take this lock. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned windows;
static bool kept_open; /* worker only */

static atomic_bool gate_closed;
static atomic_uint launching;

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

void tracing_enter(void)
{
    uint64_t deadline = 0;
    int cancel_state;

    for (launching++; gate_closed; launching++) {
        uint64_t now = now_ns();
        deadline = deadline ? deadline : now + GATE_HOLD_NS;
        if (now > deadline)
            return;
        launching--;
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
        sleep_ns(GATE_POLL_NS);
        pthread_setcancelstate(cancel_state, NULL);
    }
}

void tracing_leave(void)
{
    launching--;
}

/* Leaves tracing on if some launch does not return in time; the worker then tries again. */
static void stop_behind_gate(void)
{
    uint64_t deadline = now_ns() + GATE_DRAIN_NS;

    gate_closed = true;
    while (launching && now_ns() < deadline)
        sleep_ns(GATE_POLL_NS);
    if (!launching) {
        change_windows(false);
        kept_open = false;
    }
    gate_closed = false;
}

int tracing_init(void)
{
    continuous = options.tracing == TRACING_AUTO ? cupti.version < CUPTI_VERSION_13_0_UPDATE_1
                                                 : options.tracing == TRACING_CONTINUOUS;
    log_debug("tracing %s", continuous ? "continuously" : "in windows");
    if (continuous)
        return 0;
    /* Finds out now whether tracing works, and makes correlation ids count every launch. */
    if (!change_windows(true))
        return -EIO;
    change_windows(false);
    return 0;
}

int tracing_start(void)
{
    if (continuous && !kept_open)
        kept_open = change_windows(true);
    return continuous && !kept_open ? -EIO : 0;
}

void tracing_keep_open(bool open)
{
    if (!continuous && open != kept_open && change_windows(open))
        kept_open = open;
}

bool tracing_stop(void)
{
    if (continuous && kept_open)
        stop_behind_gate();
    else
        tracing_keep_open(false);
    return !kept_open;
}
