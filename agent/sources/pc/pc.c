#include "agent/sources/pc/pc.h"

#include <math.h>
#include <stdio.h>

#include "agent/base/barrier.h"
#include "agent/base/log.h"
#include "agent/base/options.h"
#include "agent/base/problems.h"
#include "agent/cupti/callbacks.h"
#include "agent/cupti/session.h"
#include "agent/cupti/tracing.h"
#include "agent/front/contexts.h"
#include "agent/output/devices.h"
#include "agent/sources/pc/samples.h"

#define BARRIER_PATIENCE_NS (20 * NS_PER_MS)
#define REPEAT_NS (30 * NS_PER_S)
#define LAST_SAMPLES_NS (40 * NS_PER_MS) /* for CUPTI's thread to decode them */

#define FULL_CREDIT_NS 500e6 /* what a new collector's first window may cost the program */
#define REOPENING_CREDIT_NS 300e6
#define STARTING_NS 70e6      /* the first launch in a window takes about this long */
#define KERNEL_SLOWDOWN 0.013 /* inside a window; from an H200, at the default factor */
#define REQUESTED_RATE 50000  /* pairs a second, for a request that names no rate */

enum {
    MOST_CONTEXTS = 64
};

/* Lock order: the barrier, then `lock`, then CUPTI's own locks, then cubins.lock. */
struct pc {
    struct source source;
    pthread_mutex_t lock;

    /* Guarded by the lock, since the program's threads add and remove contexts. */
    struct pc_sampler samplers[MOST_CONTEXTS];
    bool is_learning; /* samplers are enabled but idle, for CUPTI to learn the code's names */
    bool is_open;     /* the PC window */
    char problem[256];
    bool has_lost;        /* samples that CUPTI did not count */
    atomic_bool has_news; /* a sampler has been enabled since the last announcement */

    /* Worker only. */
    bool is_possible; /* see on_session */
    unsigned held;    /* enum trace_flag */
    double credit_ns, pair_credit, long_window_ns;
    uint64_t tended_ns, repeated_ns;
    unsigned listeners;
    struct pc_sender sender;
};

static struct pc *pc_of(struct source *source)
{
    return (struct pc *)source;
}

static bool is_wanted(const struct requests *requests)
{
    return requests->set & REQUEST_PC_SAMPLING ||
           (options.pc_rate && (requests->listeners.messages || requests->listeners.pc_samples));
}

static void give_up(struct pc *pc, int code, const char *why)
{
    if (*pc->problem)
        return;
    snprintf(pc->problem, sizeof pc->problem, "PC sampling is off, and kernel timing goes on: %s",
             why);
    problem_report(code, "pc_sampling", "%s", pc->problem);
}

static void check(struct pc *pc, int result)
{
    char why[200];

    if (result == CUPTI_OK)
        return;
    pc_sampler_explain(session_of(&pc->source), result, why, sizeof why);
    give_up(pc, result, why);
}

static struct pc_sampler *sampler_of(struct pc *pc, const void *context)
{
    for (size_t i = 0; i < MOST_CONTEXTS; i++)
        if (pc->samplers[i].context == context)
            return &pc->samplers[i];
    return NULL;
}

static void enable(struct pc *pc, struct pc_sampler *sampler)
{
    if (!*pc->problem)
        check(pc, pc_sampler_enable(session_of(&pc->source), sampler, pc->is_learning));
    pc->has_news = true;
}

/* The sampler is enabled at once, since code that first runs while it is disabled stays unnamed. */
static void add_context(struct pc *pc, void *context)
{
    pthread_mutex_lock(&pc->lock);
    struct pc_sampler *sampler = sampler_of(pc, context) ? NULL : sampler_of(pc, NULL);
    if (sampler) {
        sampler->context = context;
        if (pc->is_open || pc->is_learning)
            enable(pc, sampler);
    }
    pthread_mutex_unlock(&pc->lock);
}

/*
 * CUPTI cannot name code that first runs while it is in and PC sampling is disabled. So a resident
 * session must have had it from the program's start. A visit is young enough at any time.
 */
static int on_session(struct source *self, bool is_late)
{
    struct pc *pc = pc_of(self);

    pc->is_learning = pc->is_possible =
        !is_late && (options.pc_rate || self->context->requests.set & REQUEST_PC_SAMPLING);
    return pc->is_possible ? callbacks_enable(session_of(self), LOADED_CODE) : 0;
}

static int join_visit(struct pc *pc)
{
    int error = callbacks_enable(session_of(&pc->source), LOADED_CODE);

    for (size_t i = 0, count = contexts_discover(); i < count; i++)
        add_context(pc, contexts_at(i));
    pc->is_possible = true;
    return error;
}

static void after_session(struct source *self)
{
    struct pc *pc = pc_of(self);

    for (size_t i = 0; i < MOST_CONTEXTS; i++)
        pc->samplers[i] = (struct pc_sampler){.buffers = pc->samplers[i].buffers};
    cubins_remove_all(&pc->sender.cubins);
    pc->is_possible = pc->is_learning = false;
    pc->held = 0;
    *pc->problem = '\0';
}

static void remove_context(struct pc *pc, void *context)
{
    pthread_mutex_lock(&pc->lock);
    struct pc_sampler *sampler = sampler_of(pc, context);
    if (sampler && sampler->is_on)
        pc_sampler_disable(session_of(&pc->source), sampler);
    if (sampler)
        *sampler = (struct pc_sampler){.buffers = sampler->buffers};
    pthread_mutex_unlock(&pc->lock);
}

static void on_resource(struct source *self, uint32_t id, const struct cupti_resource *resource)
{
    struct pc *pc = pc_of(self);

    if (id == CUPTI_CONTEXT_CREATED)
        add_context(pc, resource->context);
    else if (id == CUPTI_CONTEXT_ENDING)
        remove_context(pc, resource->context);
    else if (id == CUPTI_MODULE_LOADED)
        cubins_add(&pc->sender.cubins, session_of(self), resource->module);
    else if (id == CUPTI_MODULE_UNLOADING)
        cubins_remove(&pc->sender.cubins, session_of(self), resource->module);
}

/* Sampling goes on, since the next fetch may succeed. Each collector that listens now is told. */
static void note_loss(struct pc *pc, int result)
{
    char why[200], note[256];

    if (result == CUPTI_OK)
        return;
    pc_sampler_explain_fetch(session_of(&pc->source), result, why, sizeof why);
    snprintf(note, sizeof note, "an unknown number of PC samples is missing: %s", why);
    if (!pc->has_lost)
        problem_report(result, "pc_sampling", "%s", note);
    pc->has_lost = true;
    samples_send_problem(&pc->sender, note);
}

/* A tick's samples are sent whole or not at all, so that thinning them favours no instruction. */
static void send_samples(struct pc *pc)
{
    bool sends = pc->pair_credit >= 0;

    if (!pc->is_open || *pc->problem || agent.state == GPUTAP_OFF)
        return;
    for (struct pc_sampler *each = pc->samplers; each < pc->samplers + MOST_CONTEXTS; each++) {
        if (!each->is_on)
            continue;
        pc->pair_credit -= (double)samples_send(&pc->sender, session_of(&pc->source), each, sends);
        note_loss(pc, each->failure);
    }
}

static bool stop_learning(struct pc *pc, bool is_barrier_closed)
{
    pthread_mutex_lock(&pc->lock);
    pc->is_learning = false;
    for (size_t i = 0; i < MOST_CONTEXTS; i++) {
        if (pc->samplers[i].is_on && is_barrier_closed)
            check(pc, pc_sampler_disable(session_of(&pc->source), &pc->samplers[i]));
        pc->is_learning |= pc->samplers[i].is_on;
    }
    pthread_mutex_unlock(&pc->lock);
    return !pc->is_learning;
}

/* An idle sampler rules tracing out too. */
static int make_way(struct source *self)
{
    struct pc *pc = pc_of(self);

    if (!pc->is_learning || stop_learning(pc, false))
        return 0;
    if (callbacks_watch_calls(session_of(self)) || !barrier_close(BARRIER_PATIENCE_NS))
        return -EAGAIN;
    stop_learning(pc, true);
    barrier_open();
    return 0;
}

static int hold_tracing(struct pc *pc, bool on)
{
    return tracing_hold(session_of(&pc->source), &pc->held,
                        on ? TRACE_KERNELS | TRACE_TRANSFERS_IF_LEAKY : 0);
}

/* Disabling deadlocks with a thread that is inside a launch, and either switch fails a capture. */
static void set_window(struct pc *pc, bool open)
{
    struct cupti_session *session = session_of(&pc->source);

    if ((open && (callbacks_watch_calls(session) || hold_tracing(pc, true))) ||
        !barrier_close(BARRIER_PATIENCE_NS)) {
        log_debug("PC sampling waits for a moment without launches");
        hold_tracing(pc, pc->is_open);
        return;
    }

    uint64_t start = now_ns();

    pthread_mutex_lock(&pc->lock);
    pc->is_open = open;
    for (struct pc_sampler *each = pc->samplers; each < pc->samplers + MOST_CONTEXTS; each++) {
        if (open && each->context) {
            enable(pc, each);
            pc->credit_ns -= STARTING_NS;
        } else if (each->is_on) {
            check(pc, pc_sampler_disable(session, each));
        }
    }
    pthread_mutex_unlock(&pc->lock);
    barrier_open();
    hold_tracing(pc, open);

    uint64_t held_ns = now_ns() - start;
    pc->credit_ns -= (double)held_ns;
    counter_add(GPUTAP_OVERHEAD_NS, held_ns);
    log_debug("PC sampling %s, in %.0f ms", open ? "on" : "off", to_seconds(held_ns) * 1e3);
}

/* Parca's collector needs these before any sample, and may have come since they were last fired. */
static void announce(struct pc *pc, uint64_t now)
{
    unsigned listeners = pc->source.context->requests.listeners.pc_metadata;
    bool again = listeners > pc->listeners || now - pc->repeated_ns > REPEAT_NS;

    pc->listeners = listeners;
    pc->repeated_ns = again ? now : pc->repeated_ns;
    cubins_announce(&pc->sender.cubins, again);
    for (size_t i = 0; i < MOST_CONTEXTS && listeners && (again || pc->has_news); i++)
        samples_announce(&pc->sender, &pc->samplers[i]);
    pc->has_news = false;
}

static void earn_credit(struct pc *pc, double seconds, bool is_new)
{
    const struct source_context *context = pc->source.context;
    double rate = context->requests.set & REQUEST_PC_SAMPLING
                      ? context->requests.pc_rate ?: MAX(options.pc_rate, REQUESTED_RATE)
                      : options.pc_rate;
    double spent_ns =
        context->long_window_ns - pc->long_window_ns + seconds * 1e9 * KERNEL_SLOWDOWN;

    pc->long_window_ns = context->long_window_ns;
    if (is_new || context->requests.set & REQUEST_ALL || isinf(options.budget))
        pc->credit_ns = FULL_CREDIT_NS;
    else
        pc->credit_ns =
            MIN(pc->credit_ns + seconds * 1e9 * options.budget - (pc->is_open ? spent_ns : 0),
                FULL_CREDIT_NS);
    pc->pair_credit = is_new ? rate : MIN(pc->pair_credit + seconds * rate, rate);
}

static void tend(struct pc *pc, bool is_new)
{
    uint64_t now = now_ns();
    bool is_running = pc->source.is_running;

    if (!pc->is_possible && !is_running)
        return;
    if (pc->has_news)
        device_at(0); /* the first call asks the driver, which must not happen under the lock */
    pthread_mutex_lock(&pc->lock);
    if (!pc->is_possible)
        give_up(pc, ENOTSUP,
                "CUPTI can name only code whose loading it saw; use `gputap record --pc "
                "-- COMMAND`, or start the program with PARCAGPU_PC_SAMPLING_RATE set");
    earn_credit(pc, to_seconds(now - pc->tended_ns), is_new);
    announce(pc, now);
    send_samples(pc);
    if (is_running && *pc->problem)
        samples_send_problem(&pc->sender, pc->problem);

    bool open = is_running && agent.state == GPUTAP_COLLECTING && !*pc->problem &&
                pc->credit_ns > (pc->is_open ? 0 : REOPENING_CREDIT_NS);
    pthread_mutex_unlock(&pc->lock);
    pc->tended_ns = now;
    if (open != pc->is_open)
        set_window(pc, open);
}

static int start(struct source *self)
{
    struct pc *pc = pc_of(self);
    int error = !pc->is_possible && cupti_is_visit(session_of(self)) ? join_visit(pc) : 0;

    if (!error)
        tend(pc, true);
    return error;
}

static void tick(struct source *self)
{
    tend(pc_of(self), false);
}

static int stop(struct source *self)
{
    struct pc *pc = pc_of(self);

    if (pc->is_open)
        set_window(pc, false);
    return pc->is_open ? -EAGAIN : 0;
}

static void finish(struct source *self)
{
    struct pc *pc = pc_of(self);

    if (pc->is_open)
        sleep_ns(LAST_SAMPLES_NS);
    pthread_mutex_lock(&pc->lock);
    if (pc->is_open) {
        announce(pc, now_ns());
        send_samples(pc);
    }
    if (*pc->problem)
        samples_send_problem(&pc->sender, pc->problem);
    pthread_mutex_unlock(&pc->lock);
}

const struct source_type pc_source = {
    .size = sizeof(struct pc),
    .needs.session = true,
    .conflicts = 1U << SOURCE_TIMELINE, /* CUPTI would refuse a timeline's kinds of record */
    .is_wanted = is_wanted,
    .on_session = on_session,
    .after_session = after_session,
    .make_way = make_way,
    .start = start,
    .stop = stop,
    .tick = tick,
    .finish = finish,
    .on_resource = on_resource,
};
