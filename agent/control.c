#include "agent/control.h"

#include <string.h>

#include "agent/base/log.h"
#include "agent/base/options.h"
#include "agent/base/problems.h"
#include "agent/cupti/activity.h"
#include "agent/cupti/late_start.h"
#include "agent/cupti/session.h"
#include "agent/cupti/tracing.h"
#include "agent/output/errors.h"
#include "agent/output/ring.h"
#include "agent/requests.h"
#include "agent/sources/dispatch.h"
#include "agent/sources/kernels/kernels.h"
#include "agent/sources/pc/pc.h"
#include "agent/sources/timeline/timeline.h"
#include "agent/status.h"

#define POLL_NS (190 * NS_PER_MS) /* every second tick: a flush holds a lock that launches need */
#define LAST_RECORDS_NS (300 * NS_PER_MS)

static const struct source_type *const source_types[SOURCES] = {
    [SOURCE_KERNELS] = &kernels_source,
    [SOURCE_TIMELINE] = &timeline_source,
    [SOURCE_PC] = &pc_source,
};

static struct {
    struct source_set sources;
    struct session_options session;
    struct late_start late_start;
    void (*after_cupti_starts)(void);
    bool is_loaded;
    bool is_ready;  /* the session is open, and the sources have it */
    bool is_active; /* collection has started, and has not been stopped */
    uint64_t polled_ns;
} control;

static void send_status(enum gputap_state state, uint32_t flags)
{
    if (control.is_ready && sources_are_blocked(&control.sources))
        flags |= GPUTAP_BLOCKED;
    status_send(&control.sources.context, control.session.cupti, state, flags);
}

/* The agent's own memory comes first, so that a failure there leaves CUPTI untouched. */
static int load(bool is_late)
{
    send_status(agent.state, 0); /* starting CUPTI can take a while, and a collector should wait */
    control.session.listener = dispatch_listener(&control.sources);
    control.session.thread_offset = cupti_add_thread_part();

    int error = names_init() ?: sources_init(&control.sources, source_types) ?: threads_init();
    if (error) {
        fault(-error, "cannot set up: %s", strerror(-error));
        return error;
    }
    stack_init();
    return cupti_load(&control.session.cupti) ?: cupti_choose_tracing(&control.session, is_late);
}

/* `is_late`: the program may be using CUDA already. -EAGAIN asks for a call at the next tick. */
static int open_session(bool is_late)
{
    if (now_ns() < options.start_ns) {
        send_status(agent.state, GPUTAP_DELAYED);
        return -EAGAIN;
    }
    if (!control.is_loaded && load(is_late))
        return -EIO;
    control.is_loaded = true;
    if (is_late && !late_start_is_safe(&control.late_start, control.session.cupti)) {
        send_status(agent.state, GPUTAP_WAITING);
        return -EAGAIN;
    }

    struct cupti_session *session = cupti_open(&control.session);
    if (!session || sources_take_session(&control.sources, session, is_late))
        return -EIO;
    control.is_ready = true;
    control.after_cupti_starts();
    return 0;
}

static void start_collecting(bool is_late)
{
    enum gputap_state from = agent.state;

    if (!control.is_ready && open_session(is_late) == -EAGAIN)
        return;
    if (control.is_ready && !sources_begin(&control.sources)) {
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
    if (control.is_ready)
        sources_update(&control.sources);
    if (!control.is_active)
        return;
    control.is_active = false;
    log_debug("resting");
    activity_describe(control.sources.context.session);
}

static void follow_requests(bool is_late)
{
    const struct requests *requests = &control.sources.context.requests;

    if (agent.state == GPUTAP_OFF || !requests->has_collector)
        stop_collecting();
    else if (agent.state == GPUTAP_COLLECTING)
        sources_update(&control.sources);
    else
        start_collecting(is_late);
    errors_announce(requests->listeners.errors);
}

void control_start(void (*after_cupti_starts)(void))
{
    control.after_cupti_starts = after_cupti_starts;
    ring_open();
    requests_init();
    control.sources.context.requests = requests_read();
    if (options.starts_at_load)
        open_session(false);
    follow_requests(false);
}

static void tick_sources(void)
{
    const struct source_context *context = &control.sources.context;
    uint64_t now = now_ns();

    sources_flush(&control.sources);
    if (now - control.polled_ns >= POLL_NS ||
        context->requests.set & (REQUEST_ALL | REQUEST_TIMELINE)) {
        control.polled_ns = now;
        activity_poll(context->session);
        /* The launches of those records, before a collector takes the status as its end. */
        sources_flush(&control.sources);
    }
    sources_tick(&control.sources);
}

void control_tick(void)
{
    agent.ticks++;
    ring_tend();
    control.sources.context.requests = requests_read();
    if (control.is_ready)
        tick_sources();
    if (control.is_active || agent.state == GPUTAP_OFF)
        send_status(agent.state, 0);
    if (control.is_ready)
        tracing_tend(control.sources.context.session);
    follow_requests(true);
}

/* Tracing stays as it is: other threads may be launching, and CUPTI is about to end. */
void control_end(void)
{
    if (agent.state == GPUTAP_OFF)
        stop_collecting();
    state_change(GPUTAP_COLLECTING, GPUTAP_RESTING);
    if (control.is_active) {
        sources_flush(&control.sources); /* now, while the collector can still read our mappings */
        activity_finish(control.sources.context.session, LAST_RECORDS_NS);
        sources_flush(&control.sources);
        sources_finish(&control.sources);
    }
    if (control.is_active || agent.state == GPUTAP_OFF)
        send_status(agent.state, GPUTAP_EXITING);
    errors_announce(requests_read().listeners.errors);
}
