#include "agent/pc_sampling.h"

#include <math.h>
#include <pthread.h>
#include <stdio.h>

#include "agent/budget.h"
#include "agent/callbacks.h"
#include "agent/cubins.h"
#include "agent/cupti.h"
#include "agent/devices.h"
#include "agent/gate.h"
#include "agent/log.h"
#include "agent/pc_device.h"
#include "agent/probes.h"
#include "agent/problems.h"
#include "agent/tracing.h"

#define GATE_PATIENCE_NS (20 * NS_PER_MS)
#define REPLAY_NS (30 * NS_PER_S)
#define LAST_SAMPLES_NS (40 * NS_PER_MS) /* for CUPTI's thread to decode them */

#define FULL_CREDIT_NS 500e6 /* what a new collector's first window may cost the program */
#define REOPENING_CREDIT_NS 300e6
#define STARTING_NS 70e6      /* the first launch in a window takes about this long */
#define KERNEL_SLOWDOWN 0.013 /* inside a window; from an H200, at the default factor */
#define REQUESTED_RATE 50000  /* pairs a second, for `gputap record --pc` */

/* Guards all of this. The worker may hold it inside CUPTI, so it closes the gate first. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct pc_device devices[64];
static bool is_possible, is_learning, is_open;
static atomic_bool has_news;
static char problem[256];
static double credit_ns, pair_credit;

static bool is_requested(void)
{
    return PROBE_LISTENERS(gputap_pc_sampling);
}

static bool is_wanted(void)
{
    bool has_listener =
        PROBE_LISTENERS(gputap_message) || PROBE_LISTENERS(parcagpu_pc_sample_batch);

    return agent.state == GPUTAP_COLLECTING && !PROBE_LISTENERS(gputap_timeline) &&
           (is_requested() || (options.pc_rate && has_listener));
}

bool pc_sampling_is_on(void)
{
    return is_open;
}

int pc_sampling_prepare(void)
{
    is_learning = is_possible = options.pc_rate || is_requested();
    return is_possible ? callbacks_enable(LOADED_CODE) : 0;
}

static void give_up(int code, const char *why)
{
    if (*problem)
        return;
    snprintf(problem, sizeof problem, "PC sampling is off, and kernel timing goes on: %s", why);
    problem_report(code, "pc_sampling", "%s", problem);
}

static void check(int result)
{
    const char *text = NULL;
    char why[160];

    if (result == CUPTI_E_PRIVILEGES) {
        give_up(result, "the driver denies performance counters; load the nvidia module with "
                        "NVreg_RestrictProfilingToAdminUsers=0, or give the program CAP_SYS_ADMIN");
    } else if (result != CUPTI_OK) {
        cupti.GetResultString(result, &text);
        snprintf(
            why, sizeof why,
            "CUPTI says %.50s; it needs 12.8 Update 1 or later, and no other user of the counters",
            text ?: "no");
        give_up(result, why);
    }
}

static struct pc_device *find(const void *context)
{
    for (struct pc_device *device = devices; device < devices + COUNT_OF(devices); device++)
        if (device->context == context)
            return device;
    return NULL;
}

static void enable(struct pc_device *device)
{
    if (!*problem)
        check(pc_device_enable(device, is_learning));
    has_news = true;
}

/* At once, since code that first runs while it is disabled stays unnamed. */
void pc_sampling_add_context(void *context)
{
    pthread_mutex_lock(&lock);
    struct pc_device *device = find(NULL);
    if (device) {
        device->context = context;
        if (is_open || is_learning)
            enable(device);
    }
    pthread_mutex_unlock(&lock);
}

void pc_sampling_remove_context(void *context)
{
    pthread_mutex_lock(&lock);
    struct pc_device *device = find(context);
    if (device && device->is_on)
        pc_device_disable(device);
    if (device)
        *device = (struct pc_device){.buffers = device->buffers};
    pthread_mutex_unlock(&lock);
}

/* A tick's samples are sent whole or not at all, so that thinning them favours no instruction. */
static void drain(void)
{
    bool sends = pair_credit >= 0;

    if (!is_open || *problem || agent.state == GPUTAP_OFF)
        return;

    for (struct pc_device *device = devices; device < devices + COUNT_OF(devices); device++)
        if (device->is_on)
            pair_credit -= (double)pc_device_drain(device, sends);
}

static bool stop_learning(bool is_gate_closed)
{
    pthread_mutex_lock(&lock);
    is_learning = false;
    for (struct pc_device *device = devices; device < devices + COUNT_OF(devices); device++) {
        if (device->is_on && is_gate_closed)
            check(pc_device_disable(device));
        is_learning |= device->is_on;
    }
    pthread_mutex_unlock(&lock);
    return !is_learning;
}

bool pc_sampling_make_way(void)
{
    if (!is_learning || stop_learning(false))
        return true;
    if (gate_prepare() || !gate_close(GATE_PATIENCE_NS))
        return false;
    stop_learning(true);
    gate_open();
    return true;
}

/* Disabling deadlocks with a thread that is inside a launch, and either way a capture fails. */
static void set_window(bool open)
{
    if ((open && (gate_prepare() || tracing_keep_open(FOR_PC_SAMPLING, true))) ||
        !gate_close(GATE_PATIENCE_NS)) {
        log_debug("PC sampling waits for a moment without launches");
        tracing_keep_open(FOR_PC_SAMPLING, is_open);
        return;
    }

    uint64_t start = now_ns();

    pthread_mutex_lock(&lock);
    is_open = open;
    for (struct pc_device *device = devices; device < devices + COUNT_OF(devices); device++) {
        if (open && device->context) {
            enable(device);
            credit_ns -= STARTING_NS;
        } else if (device->is_on) {
            check(pc_device_disable(device));
        }
    }
    pthread_mutex_unlock(&lock);
    gate_open();
    tracing_keep_open(FOR_PC_SAMPLING, open);

    uint64_t held_ns = now_ns() - start;
    credit_ns -= (double)held_ns;
    counter_add(GPUTAP_OVERHEAD_NS, held_ns);
    log_debug("PC sampling %s, in %.0f ms", open ? "on" : "off", to_seconds(held_ns) * 1e3);
}

/* Parca's collector needs these before any sample, and may have come since they were last fired. */
static void announce(uint64_t now)
{
    static uint64_t replayed_ns;
    static unsigned listeners_before;
    unsigned listeners = PROBE_LISTENERS(parcagpu_cubin_loaded) +
                         PROBE_LISTENERS(parcagpu_stall_reason_map) +
                         PROBE_LISTENERS(parcagpu_gpu_config);
    bool again = listeners > listeners_before || now - replayed_ns > REPLAY_NS;

    listeners_before = listeners;
    replayed_ns = again ? now : replayed_ns;
    cubins_announce(again);
    for (size_t i = 0; i < COUNT_OF(devices) && listeners && (again || has_news); i++)
        pc_device_announce(&devices[i]);
    has_news = false;
}

static void earn(double seconds, bool is_new)
{
    double rate = is_requested() ? MAX(options.pc_rate, REQUESTED_RATE) : options.pc_rate;
    double spent_ns = budget_take_long_window_cost() + seconds * 1e9 * KERNEL_SLOWDOWN;

    if (is_new || agent.keep_all || isinf(options.budget))
        credit_ns = FULL_CREDIT_NS;
    else
        credit_ns = MIN(credit_ns + seconds * 1e9 * options.budget - (is_open ? spent_ns : 0),
                        FULL_CREDIT_NS);
    pair_credit = is_new ? rate : MIN(pair_credit + seconds * rate, rate);
}

void pc_sampling_tend(void)
{
    static uint64_t tended_ns;
    static bool was_wanted;
    uint64_t now = now_ns();
    bool wanted = is_wanted();

    if (!is_possible && !wanted)
        return;
    if (has_news)
        device_at(0); /* the first call asks the driver, which must not happen under the lock */
    pthread_mutex_lock(&lock);
    if (!is_possible)
        give_up(ENOTSUP, "CUPTI can name only code whose loading it saw; use `gputap record --pc "
                         "-- COMMAND`, or start the program with PARCAGPU_PC_SAMPLING_RATE set");
    earn(to_seconds(now - tended_ns), wanted && !was_wanted);
    announce(now);
    drain();
    if (wanted && *problem)
        pc_send_problem(problem);

    bool open = wanted && !*problem && credit_ns > (is_open ? 0 : REOPENING_CREDIT_NS);
    pthread_mutex_unlock(&lock);
    tended_ns = now;
    was_wanted = wanted;
    if (open != is_open)
        set_window(open);
}

void pc_sampling_finish(void)
{
    if (is_open)
        sleep_ns(LAST_SAMPLES_NS);
    pthread_mutex_lock(&lock);
    if (is_open) {
        announce(now_ns());
        drain();
    }
    if (*problem)
        pc_send_problem(problem);
    pthread_mutex_unlock(&lock);
}
