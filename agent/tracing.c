#include "agent/tracing.h"

#include "agent/cupti.h"
#include "agent/kinds.h"
#include "agent/log.h"
#include "agent/problems.h"
#include "agent/state.h"
#include "common/cupti_find.h"

/* CUPTI leaks at each traced replay of a copy or memset node, unless it traces those too. */
#define FOR_GRAPHS (TRACE_KERNELS | TRACE_TRANSFERS)

#define SEVERAL_THREADS ((const void *)&graph_launcher)

static const void *_Atomic graph_launcher;
static bool continuous;
static _Atomic unsigned long_windows; /* a bit each */

bool tracing_is_continuous(void)
{
    return continuous;
}

bool tracing_has_long_window(void)
{
    return long_windows;
}

void tracing_note_graph_launch(const struct thread *thread)
{
    const void *known = RELAXED(graph_launcher);

    if (known != thread && known != SEVERAL_THREADS)
        graph_launcher = known ? SEVERAL_THREADS : thread;
}

/* An eager launch's window may catch another thread's replay. */
unsigned tracing_open_window(const struct thread *thread, enum launch_kind kind)
{
    const void *launcher = RELAXED(graph_launcher);
    unsigned set = kind == GRAPH || (launcher && launcher != thread) ? FOR_GRAPHS : TRACE_KERNELS;

    if (continuous || !kinds_hold(set))
        return set;
    kinds_release(set);
    return 0;
}

void tracing_close_window(unsigned window)
{
    if (!continuous)
        kinds_release(window);
}

int tracing_keep_open(enum long_window reason, bool open)
{
    unsigned set = reason == FOR_TIMELINE                ? FOR_GRAPHS | TRACE_STREAMS
                   : cupti.version >= CUPTI_VERSION_12_9 ? FOR_GRAPHS
                                                         : TRACE_KERNELS; /* it does not leak */

    if (open == (long_windows >> reason & 1))
        return 0;
    long_windows ^= 1U << reason;
    if (open)
        return kinds_hold(set);
    kinds_release(set);
    return 0;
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
    int error = kinds_hold(FOR_GRAPHS);
    kinds_release(FOR_GRAPHS);
    return error;
}

void tracing_stop(void)
{
    static bool has_warned;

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
