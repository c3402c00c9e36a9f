#include "agent/census.h"

#include "agent/leak.h"
#include "agent/probes.h"
#include "agent/threads.h"
#include "common/base.h"

#define ACTIVE_NS (2 * NS_PER_S)

static struct {
    struct gputap_message head;
    struct gputap_count counts[250];
} message;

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

struct workload census_take(void)
{
    static uint64_t last_ns;
    uint64_t now = now_ns();
    struct workload workload = {.ns = now - last_ns};
    struct thread *thread;

    last_ns = now;

    message.head = ARRAY_HEAD(GPUTAP_MSG_COUNTS, struct gputap_count);
    for (unsigned i = 0; (thread = thread_at(i)); i++) {
        bool is_active = false;

        for (enum launch_kind kind = 0; kind < LAUNCH_KINDS; kind++) {
            uint64_t launches = RELAXED(thread->launches[kind]);
            if (launches != thread->last_seen[kind].launches)
                thread->last_seen[kind].at_ns = now;
            thread->last_seen[kind].launches = launches;
            if (launches && now - thread->last_seen[kind].at_ns < ACTIVE_NS) {
                workload.threads[kind]++;
                is_active = true;
            }
        }
        if (!is_active)
            continue;

        uint64_t eager_before = workload.launches[EAGER];
        send_counts(&thread->sites, workload.launches);
        leak_count(thread, workload.launches[EAGER] - eager_before);
    }
    message_flush(&message.head);
    counter_add(GPUTAP_EAGER_LAUNCHES, workload.launches[EAGER]);
    counter_add(GPUTAP_GRAPH_LAUNCHES, workload.launches[GRAPH]);
    return workload;
}
