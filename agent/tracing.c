#include "agent/tracing.h"

#include <pthread.h>

#include "agent/cupti.h"
#include "agent/log.h"
#include "agent/options.h"
#include "agent/problems.h"
#include "common/cupti_find.h"

/* A window needs one of these, and with it the kinds of record in all before it. */
enum scope {
    KERNELS,
    TRANSFERS,
    EVERYTHING,
};

static const struct {
    enum scope scope;
    __u32 kind;
} kinds[] = {
    {EVERYTHING, CUPTI_KIND_STREAM},    {EVERYTHING, CUPTI_KIND_OVERHEAD},
    {EVERYTHING, CUPTI_KIND_PEER_COPY}, {TRANSFERS, CUPTI_KIND_COPY},
    {TRANSFERS, CUPTI_KIND_MEMSET},     {KERNELS, CUPTI_KIND_CONCURRENT_KERNEL},
};

/* CUPTI leaks at each traced replay of a graph's copy or memset node, unless it traces those too.
 */
#define GRAPH_SCOPE TRANSFERS

static bool continuous, can_stop;

/* CUPTI wants its switches thrown one at a time. Only traced launches take this lock. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned windows[COUNT_OF(kinds)]; /* that need each kind */
static bool kept_open;                    /* worker only */

bool tracing_is_continuous(void)
{
    return continuous;
}

static int change_kind(size_t index, bool open)
{
    if (open)
        return windows[index]++ ? 0 : CUPTI_CALL(ActivityEnable, kinds[index].kind);
    return --windows[index] || !can_stop ? 0 : CUPTI_CALL(ActivityDisable, kinds[index].kind);
}

/* A window that fails to open must still be closed. */
static int change_windows(enum scope scope, bool open)
{
    int cancel_state, error = 0;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        size_t index = open ? i : COUNT_OF(kinds) - 1 - i;
        if (kinds[index].scope <= scope)
            error = change_kind(index, open) ?: error;
    }
    pthread_mutex_unlock(&lock);
    pthread_setcancelstate(cancel_state, NULL);
    return error;
}

void tracing_close_window(enum launch_kind kind)
{
    if (!continuous)
        change_windows(kind == GRAPH ? GRAPH_SCOPE : KERNELS, false);
}

bool tracing_open_window(enum launch_kind kind)
{
    if (continuous || !change_windows(kind == GRAPH ? GRAPH_SCOPE : KERNELS, true))
        return true;
    tracing_close_window(kind);
    return false;
}

int tracing_set_everything(bool on)
{
    return change_windows(EVERYTHING, on);
}

static int set_long_window(bool open)
{
    if (open == kept_open)
        return 0;
    kept_open = open;
    return change_windows(cupti.version < CUPTI_VERSION_12_9 ? KERNELS : GRAPH_SCOPE, open);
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

/* In windows too it opens one, to learn now if tracing works and have CUPTI set itself up here. */
int tracing_start(void)
{
    int error = set_long_window(true);

    tracing_keep_open(false);
    return error;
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
