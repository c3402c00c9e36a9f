#include "agent/collection.h"

#include <stdio.h>
#include <string.h>

#include "agent/callbacks.h"
#include "agent/census.h"
#include "agent/correlation.h"
#include "agent/cupti.h"
#include "agent/devices.h"
#include "agent/drain.h"
#include "agent/gate.h"
#include "agent/launch.h"
#include "agent/leak.h"
#include "agent/log.h"
#include "agent/lull.h"
#include "agent/names.h"
#include "agent/pc_sampling.h"
#include "agent/probes.h"
#include "agent/problems.h"
#include "agent/records.h"
#include "agent/stack.h"
#include "agent/threads.h"
#include "agent/timeline.h"
#include "agent/tracing.h"

#define POLL_NS (190 * NS_PER_MS) /* every second tick: a flush holds a lock that launches need */

#define LAST_RECORDS_NS (300 * NS_PER_MS)

static bool ready;  /* everything is set up */
static bool active; /* collection has started, and has not been stopped */

static void send_status(enum gputap_state state, uint32_t flags)
{
    struct {
        struct gputap_status status;
        __u64 counters[GPUTAP_COUNTERS];
    } message = {.status = {
                     .head = MESSAGE_HEAD(GPUTAP_MSG_STATUS, struct gputap_status),
                     .time_ns = now_ns(),
                     .state = state,
                     .flags = flags | (cupti.simulated ? GPUTAP_SIMULATED : 0) |
                              (tracing_is_continuous() ? GPUTAP_CONTINUOUS : 0) |
                              (agent.keep_all ? GPUTAP_ALL : 0) |
                              (leak_is_likely() ? GPUTAP_LEAKING : 0) |
                              (timeline_is_blocked() ? GPUTAP_BLOCKED : 0),
                     .cupti_version = cupti.version,
                 }};

    names_repeat(); /* a collector starts at its first status, and needs the names by then */
    snprintf(message.status.reason, sizeof message.status.reason, "%s", fault_reason());
    message.status.head.stride = sizeof message.counters[0];
    message.status.head.count = GPUTAP_COUNTERS;
    for (int i = 0; i < GPUTAP_COUNTERS; i++)
        message.counters[i] = agent.counters[i];
    message_flush(&message.status.head);
    if (state != GPUTAP_OFF &&
        agent.counters[GPUTAP_EAGER_LAUNCHES] + agent.counters[GPUTAP_GRAPH_LAUNCHES])
        devices_send();
}

static void send_launches(void)
{
    struct thread *thread;

    for (unsigned i = 0; (thread = thread_at(i)); i++)
        outbox_send(&thread->outbox);
    if (agent.timeline)
        calls_flush();
}

static void forget_graph(const struct admission *admission)
{
    if (admission->pick.graph)
        drain_forget(admission->pick.graph, admission->pick.correlation_id);
}

/* The agent's own memory comes first, so that a failure there leaves CUPTI untouched. */
static int load(bool is_late)
{
    /* Starting CUPTI can take a while, and a collector should wait for it. */
    send_status(agent.state, 0);

    int error = names_init() ?: correlation_init(forget_graph) ?: launch_init();
    if (error) {
        fault(-error, "cannot set up: %s", strerror(-error));
        return error;
    }
    stack_init();
    return cupti_load() ?: tracing_choose_mode(is_late);
}

int collection_prepare(bool is_late)
{
    static bool is_loaded;

    if (now_ns() < options.start_ns) {
        send_status(agent.state, GPUTAP_DELAYED);
        return -EAGAIN;
    }
    if (!is_loaded && load(is_late))
        return -EIO;
    is_loaded = true;
    if (is_late && !lull_has_come()) {
        send_status(agent.state, GPUTAP_WAITING);
        return -EAGAIN;
    }

    int error = callbacks_subscribe() ?: records_init() ?: is_late ? 0 : pc_sampling_prepare();
    ready = !error;
    return error;
}

static void close_tick(void)
{
    struct workload workload = census_take();
    budget_update(&workload);
}

void collection_start(void)
{
    enum gputap_state from = agent.state;
    bool can_start = ready && from != GPUTAP_OFF;

    if (can_start && PROBE_LISTENERS(gputap_timeline))
        gate_prepare(); /* before the collector's clock starts */
    if (can_start && pc_sampling_make_way() && !tracing_start()) {
        close_tick(); /* on whatever is left from the last collector */
        /* The status is the collector's baseline, so it comes before any launch is counted. */
        send_status(GPUTAP_COLLECTING, 0);
        active = true;
        if (state_change(from, GPUTAP_COLLECTING) && !collection_adapt()) {
            log_debug("collecting");
            return;
        }
    }
    send_status(agent.state, 0);
}

/* A timeline waits for a PC window to close, since CUPTI would refuse its kinds of record. */
int collection_adapt(void)
{
    pc_sampling_tend();
    return  tracing_keep_open(FOR_ALL_LAUNCHES, agent.keep_all)
        ?: timeline_set(PROBE_LISTENERS(gputap_timeline) && !pc_sampling_is_on())
        ?: callbacks_enable(DRIVER_LAUNCHES | (PROBE_LISTENERS(parcagpu_cuda_correlation) ? RUNTIME_LAUNCHES : 0));
}

void collection_tick(void)
{
    static uint64_t polled_ns;
    uint64_t now = now_ns();

    agent.ticks++;
    send_launches();
    if (ready && (now - polled_ns >= POLL_NS || agent.keep_all || agent.timeline)) {
        polled_ns = now;
        records_poll(now);
        correlation_sweep(now);
        send_launches(); /* those of its kernels, before a collector takes the status as its end */
    }
    if (active)
        close_tick();
    else
        pc_sampling_tend();

    if (active || agent.state == GPUTAP_OFF)
        send_status(agent.state, 0);
    tracing_tidy();
}

void collection_stop(void)
{
    if (!active)
        return;
    state_change(GPUTAP_COLLECTING, GPUTAP_RESTING);
    timeline_set(false);
    tracing_stop();
    correlation_abandon_all();
    active = false;
    log_debug("resting");
    records_describe();
}

/* Tracing stays as it is: other threads may be launching, and CUPTI is about to end. */
void collection_end(void)
{
    state_change(GPUTAP_COLLECTING, GPUTAP_RESTING);
    if (active) {
        send_launches(); /* now, while the collector can still look at our mappings */
        records_finish(LAST_RECORDS_NS);
        pc_sampling_finish();
        send_launches();
        correlation_abandon_all();
        close_tick();
        log_debug("exiting: %llu launches admitted, %llu kernels sent",
                  (unsigned long long)agent.counters[GPUTAP_ADMITTED],
                  (unsigned long long)agent.counters[GPUTAP_KERNELS_SENT]);
    }
    if (active || agent.state == GPUTAP_OFF)
        send_status(agent.state, GPUTAP_EXITING);
}
