#include "agent/collection.h"

#include <stdio.h>
#include <string.h>

#include "agent/callbacks.h"
#include "agent/census.h"
#include "agent/correlation.h"
#include "agent/cupti.h"
#include "agent/drain.h"
#include "agent/launch.h"
#include "agent/log.h"
#include "agent/names.h"
#include "agent/probes.h"
#include "agent/problems.h"
#include "agent/records.h"
#include "agent/stack.h"
#include "agent/threads.h"
#include "agent/tracing.h"

#define POLL_NS (190 * NS_PER_MS) /* every second tick: a flush holds a lock that launches need */
#define STOP_PATIENCE_NS (20 * NS_PER_MS)
#define LAST_RECORDS_NS (300 * NS_PER_MS)

static bool ready;  /* everything is set up */
static bool active; /* callbacks or tracing may be on */

static void send_status(double counted_share, uint32_t flags)
{
    struct {
        struct gputap_status status;
        __u64 counters[GPUTAP_COUNTERS];
    } message = {.status = {
                     .head = MESSAGE_HEAD(GPUTAP_MSG_STATUS, struct gputap_status),
                     .time_ns = now_ns(),
                     .state = agent.state,
                     .flags = flags | (cupti.simulated ? GPUTAP_SIMULATED : 0) |
                              (tracing_is_continuous() ? GPUTAP_CONTINUOUS : 0) |
                              (agent.keep_all ? GPUTAP_ALL : 0),
                     .cupti_version = cupti.version,
                     .counted_ppm = (__u32)MAX(counted_share * 1e6, 1),
                 }};

    names_repeat(); /* a collector starts at its first status, and needs the names by then */
    snprintf(message.status.reason, sizeof message.status.reason, "%s", fault_reason());
    message.status.head.stride = sizeof message.counters[0];
    message.status.head.count = GPUTAP_COUNTERS;
    for (int i = 0; i < GPUTAP_COUNTERS; i++)
        message.counters[i] = agent.counters[i];
    message_flush(&message.status.head);
}

static void send_launches(void)
{
    struct thread *thread;

    for (unsigned i = 0; (thread = thread_at(i)); i++)
        outbox_send(&thread->outbox);
}

static void forget_graph(const struct admission *admission)
{
    if (admission->pick.graph)
        drain_forget(admission->pick.graph, admission->pick.correlation_id);
}

/* The agent's own memory comes first, so that a failure there leaves CUPTI untouched. */
static int set_up(void)
{
    int error = names_init();

    error = error ? error : correlation_init(forget_graph);
    error = error ? error : launch_init();
    if (error) {
        fault(-error, "cannot set up: %s", strerror(-error));
        return error;
    }
    stack_init();
    if (cupti_load() || callbacks_subscribe())
        return -EIO;
    log_debug("subscribed");
    if (records_init() || tracing_init())
        return -EIO;
    ready = true;
    return 0;
}

void collection_start(void)
{
    enum gputap_state from = agent.state;
    uint64_t started = now_ns();

    /* Subscribing waits for the program's threads to let go of CUDA's locks, which can take
     * seconds. */
    if (!ready)
        send_status(1, 0);
    if ((ready || !set_up()) && from != GPUTAP_OFF && state_change(from, GPUTAP_COLLECTING)) {
        active = true;
        budget_reset();
        census_start();
        send_status(1, 0); /* the collector's baseline, so it comes before any launch */
        tracing_keep_open(agent.keep_all);
        if (!callbacks_enable_others(true) && !tracing_start() && !callbacks_enable(GRAPH) &&
            !callbacks_enable(EAGER)) {
            log_debug("collecting, %.1f ms after the request",
                      to_seconds(now_ns() - started) * 1e3);
            return;
        }
    }
    send_status(1, 0);
}

void collection_tick(void)
{
    static uint64_t polled_ns;
    struct workload workload;
    uint64_t now = now_ns();
    double counted_share = 1;

    send_launches();
    if (ready && (now - polled_ns >= POLL_NS || agent.keep_all)) {
        polled_ns = now;
        records_poll(now);
        correlation_sweep(now);
    }
    if (active) {
        counted_share = census_close_tick(&workload);
        budget_update(&workload);
        tracing_keep_open(agent.keep_all && agent.state == GPUTAP_COLLECTING);
    }
    if (active || agent.state == GPUTAP_OFF)
        send_status(counted_share, 0);
}

void collection_stop(void)
{
    struct workload unsent;

    if (!active)
        return;
    state_change(GPUTAP_COLLECTING, GPUTAP_RESTING);
    if (!tracing_stop() || !callbacks_disable(EAGER, STOP_PATIENCE_NS) ||
        !callbacks_disable(GRAPH, STOP_PATIENCE_NS))
        return;
    callbacks_enable_others(false);
    /* Nothing drains a picked replay now, so its times can no longer be trusted. */
    correlation_abandon_all();
    if (tracing_is_continuous() && agent.state != GPUTAP_OFF)
        records_force();
    send_launches();
    if (agent.state != GPUTAP_OFF)
        census_close_tick(&unsent);
    active = false;
    log_debug("resting");
}

/* Callbacks and tracing stay as they are: other threads may be launching, and CUPTI is ending. */
void collection_end(void)
{
    struct workload workload;
    double counted_share = 1;

    state_change(GPUTAP_COLLECTING, GPUTAP_RESTING);
    if (active) {
        send_launches(); /* now, while the collector can still look at our mappings */
        records_finish(LAST_RECORDS_NS);
        send_launches();
        correlation_abandon_all();
        counted_share = census_close_tick(&workload);
        budget_update(&workload);
        log_debug("exiting: %llu launches admitted, %llu kernels sent",
                  (unsigned long long)agent.counters[GPUTAP_ADMITTED],
                  (unsigned long long)agent.counters[GPUTAP_KERNELS_SENT]);
    }
    if (active || agent.state == GPUTAP_OFF)
        send_status(counted_share, GPUTAP_EXITING);
}
