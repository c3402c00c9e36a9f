#include "agent/census.h"

#include "agent/callbacks.h"
#include "agent/probes.h"
#include "agent/threads.h"
#include "agent/tracing.h"
#include "common/base.h"
#include "common/hash.h"

#define INTERVAL_NS                                                                                \
    (2 * NS_PER_MS) /* short, so that many of them land in every phase of a step                   \
                     */
#define SHORTEST_CYCLE_NS (10 * NS_PER_MS)
#define LONGEST_CYCLE_NS (50 * NS_PER_MS)
#define WORTH_SWITCHING 0.8
#define ACTIVE_NS (2 * NS_PER_S)
#define PIN_PATIENCE_NS (200 * NS_PER_US)

static struct {
    struct gputap_message head;
    struct gputap_count counts[250];
} message;

static uint64_t tick_started_ns, random_state;

/* In this tick: the time that eager callbacks were off, and the launches made meanwhile. */
static uint64_t blind_ns, blind_launches;

/* Whether this CUPTI has been seen to give ids to launches that it does not report. */
static bool ids_count_launches;

static uint64_t graph_launches(void)
{
    const struct thread *thread;
    uint64_t total = 0;

    for (unsigned i = 0; (thread = thread_at(i)); i++)
        total += RELAXED(thread->launches[GRAPH]);
    return total;
}

static bool look_away(uint64_t ns, census_sleep *sleep)
{
    uint32_t first_id, last_id;

    if (!callbacks_disable(EAGER, PIN_PATIENCE_NS))
        return true;

    uint64_t start = now_ns(), graphs = graph_launches();
    bool have_ids = callbacks_read_correlation_id(&first_id);
    bool go_on = sleep(ns);

    have_ids &= callbacks_read_correlation_id(&last_id);
    graphs = graph_launches() - graphs;
    callbacks_enable(EAGER);
    blind_ns += now_ns() - start;

    uint32_t ids = last_id - first_id - 1;
    if (have_ids && ids > graphs && ids < INT32_MAX) {
        blind_launches += ids - graphs;
        ids_count_launches |= ids - graphs > MAX_THREADS / 32; /* more than launches in progress */
    }
    return go_on;
}

void census_start(void)
{
    message.head = ARRAY_HEAD(GPUTAP_MSG_COUNTS, struct gputap_count);
    random_state = hash_mix(agent.instance, now_ns());
    tick_started_ns = now_ns();
}

void census_count_for(uint64_t ns, census_sleep *sleep)
{
    double share = allowance.counted_share;

    if (share > WORTH_SWITCHING || tracing_is_continuous()) {
        sleep(ns);
        return;
    }

    double cycle = CLAMP(INTERVAL_NS / share, SHORTEST_CYCLE_NS, LONGEST_CYCLE_NS);
    for (uint64_t end = now_ns() + ns; now_ns() < end && agent.state == GPUTAP_COLLECTING;) {
        double gap = cycle * (1 - share) * (0.25 + 1.5 * random_unit(&random_state));
        if (!look_away((uint64_t)gap, sleep) || !sleep((uint64_t)(cycle * share)))
            return;
    }
}

/* Adds the thread's new launches to `launches`, from the very counts that are sent. */
static void send_counts(struct site_table *table, uint64_t launches[LAUNCH_KINDS])
{
    uint32_t count = atomic_load_explicit(&table->count, memory_order_acquire);

    for (struct site *site = table->sites; site < table->sites + count; site++) {
        uint64_t fresh = RELAXED(site->launches) - site->launches_sent;
        if (!fresh)
            continue;
        site->launches_sent += fresh;
        launches[site->key.graph_id ? GRAPH : EAGER] += fresh;
        message.counts[message.head.count++] = (struct gputap_count){site->key, fresh};
        if (message.head.count == COUNT_OF(message.counts))
            message_flush(&message.head);
    }
}

double census_close_tick(struct workload *workload)
{
    uint64_t now = now_ns(), elapsed = MAX(now - tick_started_ns, blind_ns + 1);
    uint64_t seen[LAUNCH_KINDS] = {0};
    double share = 1 - (double)blind_ns / (double)elapsed;
    struct thread *thread;

    *workload = (struct workload){.seconds = to_seconds(elapsed)};
    for (unsigned i = 0; (thread = thread_at(i)); i++) {
        for (enum launch_kind kind = 0; kind < LAUNCH_KINDS; kind++) {
            uint64_t launches = RELAXED(thread->launches[kind]);
            if (launches != thread->last_seen[kind].launches)
                thread->last_seen[kind].at_ns = now;
            thread->last_seen[kind].launches = launches;
            workload->threads[kind] += launches && now - thread->last_seen[kind].at_ns < ACTIVE_NS;
        }
        if (now - MAX(thread->last_seen[EAGER].at_ns, thread->last_seen[GRAPH].at_ns) < ACTIVE_NS)
            send_counts(&thread->sites, seen);
    }
    message_flush(&message.head);

    if (!ids_count_launches)
        blind_launches = (uint64_t)((double)seen[EAGER] * (1 / share - 1));
    workload->eager_counted = seen[EAGER];
    workload->eager_launches = seen[EAGER] + blind_launches;
    workload->graph_launches = seen[GRAPH];
    counter_add(GPUTAP_EAGER_LAUNCHES, workload->eager_launches);
    counter_add(GPUTAP_GRAPH_LAUNCHES, workload->graph_launches);
    tick_started_ns = now;
    blind_ns = blind_launches = 0;
    return share;
}
