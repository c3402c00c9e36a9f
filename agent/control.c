#include "agent/control.h"

#include <string.h>

#include "agent/base/barrier.h"
#include "agent/base/driver.h"
#include "agent/base/log.h"
#include "agent/base/options.h"
#include "agent/base/problems.h"
#include "agent/cupti/activity.h"
#include "agent/cupti/session.h"
#include "agent/cupti/tracing.h"
#include "agent/front/contexts.h"
#include "agent/front/front.h"
#include "agent/output/errors.h"
#include "agent/output/ledger.h"
#include "agent/output/names.h"
#include "agent/output/ring.h"
#include "agent/presence.h"
#include "agent/requests.h"
#include "agent/sources/captured/captured.h"
#include "agent/sources/dispatch.h"
#include "agent/sources/host/host.h"
#include "agent/sources/kernels/kernels.h"
#include "agent/sources/memory/memory.h"
#include "agent/sources/pc/pc.h"
#include "agent/sources/progress/progress.h"
#include "agent/sources/steps/steps.h"
#include "agent/sources/timeline/timeline.h"
#include "agent/status.h"

#define TICK_NS (100 * NS_PER_MS)
#define BEAT_NS (25 * NS_PER_MS)  /* how late the picker may notice that launches have slowed */
#define POLL_NS (190 * NS_PER_MS) /* every second tick: a flush holds a lock that launches need */
#define LAST_RECORDS_NS (300 * NS_PER_MS)

static const struct source_type *const source_types[SOURCES] = {
    [SOURCE_KERNELS] = &kernels_source,   [SOURCE_STEPS] = &steps_source,
    [SOURCE_TIMELINE] = &timeline_source, [SOURCE_PC] = &pc_source,
    [SOURCE_CAPTURED] = &captured_source, [SOURCE_HOST] = &host_source,
    [SOURCE_MEMORY] = &memory_source,     [SOURCE_PROGRESS] = &progress_source,
};

static struct {
    struct source_set sources;
    struct presence presence;
    void (*before_exit)(void);
    bool is_set_up;
    bool is_active; /* collection has started, and has not been stopped */
    uint64_t next_tick_ns, next_beat_ns, polled_ns;
} control;

static void send_status(enum gputap_state state, uint32_t flags)
{
    if (control.is_set_up && sources_are_blocked(&control.sources))
        flags |= GPUTAP_BLOCKED;
    status_send(&control.presence, state, flags);
}

/* The agent's own memory comes first, so that a failure there leaves CUPTI untouched. */
static int set_up(void)
{
    struct session_options *session = &control.presence.session;

    session->listener = dispatch_listener(&control.sources);
    cupti_add_thread_part(session);

    int error = names_init() ?: sources_init(&control.sources, source_types)
                ?: front_init(session->listener.launches, control.before_exit) ?: threads_init();
    if (error) {
        fault(-error, "cannot set up: %s", strerror(-error));
        return error;
    }
    ledger_open();
    driver_init();
    barrier_init();
    stack_init();
    control.is_set_up = true;
    return 0;
}

/* From here on the front and CUPTI's callbacks leave the worker's own driver calls alone. */
static void introduce_worker(void)
{
    struct thread *self = thread_self();

    if (self && !self->is_worker) {
        self->is_worker = true;
        contexts_prepare_worker();
    }
}

/* `is_late`: the program may be using CUDA already. Returns whether collecting can start. */
static bool prepare(bool is_late)
{
    if (now_ns() < options.start_ns && !control.sources.context.requests.set) {
        send_status(agent.state, GPUTAP_DELAYED);
        return false;
    }
    /* What follows can take a while, and a collector should wait for it. */
    if (!control.presence.obstacle)
        send_status(GPUTAP_DORMANT, 0);
    if (!control.is_set_up && set_up()) {
        send_status(agent.state, 0);
        return false;
    }
    if (is_late)
        introduce_worker();
    if (presence_update(&control.presence, true, is_late) && agent.state != GPUTAP_OFF)
        return true;
    send_status(agent.state == GPUTAP_OFF ? GPUTAP_OFF : GPUTAP_DORMANT, 0);
    return false;
}

static void start_collecting(bool is_late)
{
    enum gputap_state from = agent.state;

    if (!prepare(is_late))
        return;
    if (!sources_begin(&control.sources)) {
        /* The status is the collector's baseline, so it comes before any launch is picked. */
        send_status(GPUTAP_COLLECTING, 0);
        control.is_active = true;
        if (state_change(from, GPUTAP_COLLECTING) && !sources_update(&control.sources)) {
            log_debug("collecting");
            return;
        }
    }
    send_status(agent.state, 0);
}

static void stop_collecting(void)
{
    state_change(GPUTAP_COLLECTING, GPUTAP_RESTING);
    if (control.is_set_up)
        sources_update(&control.sources);
    if (!control.is_active)
        return;
    control.is_active = false;
    log_debug("resting");
    if (control.sources.context.session)
        activity_describe(control.sources.context.session);
}

static void follow_requests(bool is_late)
{
    const struct requests *requests = &control.sources.context.requests;

    if (agent.state == GPUTAP_OFF || !requests->has_collector) {
        stop_collecting();
        if (control.is_set_up && is_late)
            presence_update(&control.presence, false, true);
    } else if (agent.state == GPUTAP_COLLECTING) {
        presence_update(&control.presence, true, true);
        sources_update(&control.sources);
    } else {
        start_collecting(is_late);
    }
    errors_announce(requests->listeners.errors);
}

/* A new collector needs the kernels' names before anything that refers to them. */
static void read_requests(void)
{
    struct requests *requests = &control.sources.context.requests;
    unsigned listeners_before = requests->listeners.messages;

    *requests = requests_read();
    if (requests->listeners.messages)
        names_repeat(requests->is_greeting || requests->listeners.messages > listeners_before);
}

void control_start(bool is_late, void (*after_cupti_starts)(void), void (*before_exit)(void))
{
    control.before_exit = before_exit;
    presence_init(&control.presence, &control.sources, after_cupti_starts);
    control.next_tick_ns = now_ns() + TICK_NS;
    ring_open();
    requests_init();
    read_requests();
    if (is_late)
        return;
    if (options.starts_at_load)
        prepare(false);
    else if (options.always_watches_captures && !set_up())
        front_place(false);
    follow_requests(false);
}

static void tick_sources(void)
{
    const struct source_context *context = &control.sources.context;
    uint64_t now = now_ns();

    sources_flush(&control.sources);
    if (context->session && (now - control.polled_ns >= POLL_NS ||
                             context->requests.set & (REQUEST_ALL | REQUEST_TIMELINE))) {
        control.polled_ns = now;
        activity_poll(context->session);
        /* The launches of those records, before a collector takes the status as its end. */
        sources_flush(&control.sources);
    }
    sources_tick(&control.sources);
}

static void tick(void)
{
    ring_tend();
    read_requests();
    if (control.is_set_up) {
        introduce_worker();
        if (control.is_active || options.always_watches_captures)
            stack_refresh();
        tick_sources();
    }
    if (control.is_active || agent.state == GPUTAP_OFF)
        send_status(agent.state, 0);
    if (control.sources.context.session)
        tracing_tend(control.sources.context.session);
    follow_requests(true);
    control.next_tick_ns = now_ns() + TICK_NS;
}

static void hurry(void)
{
    struct cupti_session *session = control.sources.context.session;

    introduce_worker();
    if (session && cupti_is_visit(session))
        activity_poll(session);
    sources_flush(&control.sources);
    sources_hurry(&control.sources);
}

uint64_t control_next_ns(void)
{
    uint64_t next_ns = MIN(control.next_tick_ns, presence_next_ns(&control.presence));

    if (!control.is_active)
        return next_ns;
    return MIN(MIN(next_ns, control.next_beat_ns), sources_next_wake_ns(&control.sources));
}

void control_step(void)
{
    uint64_t now = now_ns();

    if (control.is_active && now >= sources_next_wake_ns(&control.sources)) {
        introduce_worker();
        sources_wake(&control.sources);
    }
    if (now >= control.next_beat_ns) {
        agent.beats++;
        agent.shortcut_epoch++;
        control.next_beat_ns = now + BEAT_NS;
        if (control.is_active && now < RELAXED(control.sources.context.news_ns) + 2 * BEAT_NS)
            hurry();
    }
    if (now >= control.next_tick_ns) {
        tick();
    } else if (presence_next_ns(&control.presence) != UINT64_MAX) {
        introduce_worker();
        presence_step(&control.presence);
    }
}

void control_give_up(void)
{
    front_retire();
    stop_collecting();
    send_status(agent.state, GPUTAP_EXITING);
}

/* Tracing stays as it is: other threads may be launching, and CUPTI is about to end. */
void control_end(void)
{
    if (control.is_set_up)
        introduce_worker();
    if (agent.state == GPUTAP_OFF)
        stop_collecting();
    state_change(GPUTAP_COLLECTING, GPUTAP_RESTING);
    if (control.is_active) {
        sources_flush(&control.sources); /* now, while the collector can still read our mappings */
        if (control.sources.context.session)
            activity_finish(control.sources.context.session, LAST_RECORDS_NS);
        sources_flush(&control.sources);
        sources_finish(&control.sources);
    }
    if (control.is_active || agent.state == GPUTAP_OFF)
        send_status(agent.state, GPUTAP_EXITING);
    errors_announce(requests_read().listeners.errors);
}
