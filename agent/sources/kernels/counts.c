#include "agent/sources/kernels/counts.h"

#include "agent/cupti/leaks.h"
#include "common/base.h"

#define ACTIVE_NS (2 * NS_PER_S)

/* Adds the thread's new launches to `launches`, from the very counts that are sent. */
static void send_sites(struct kernels *kernels, struct site_table *table,
                       uint64_t launches[LAUNCH_KINDS])
{
    uint32_t count = atomic_load_explicit(&table->count, memory_order_acquire);
    struct gputap_message *head = &kernels->counts.head;

    for (struct site *site = table->sites; site < table->sites + count; site++) {
        uint64_t fresh = RELAXED(site->launches) - site->launches_sent;
        if (!fresh)
            continue;
        site->launches_sent += fresh;
        launches[site->key.graph_id ? GRAPH : EAGER] += fresh;
        kernels->counts.at[head->count++] = (struct gputap_count){site->key, fresh};
        if (head->count == COUNT_OF(kernels->counts.at))
            message_flush(head);
    }
}

/* Counts the thread into `workload` for each kind of launch that it has made lately. */
static bool is_active(struct sampling_thread *own, const struct site_table *table, uint64_t now,
                      struct workload *workload)
{
    bool has_launched = false;

    for (enum launch_kind kind = 0; kind < LAUNCH_KINDS; kind++) {
        uint64_t launches = RELAXED(table->launches[kind]);
        if (launches != own->last_seen[kind].launches)
            own->last_seen[kind].at_ns = now;
        own->last_seen[kind].launches = launches;
        if (launches && now - own->last_seen[kind].at_ns < ACTIVE_NS) {
            workload->threads[kind]++;
            has_launched = true;
        }
    }
    return has_launched;
}

struct workload counts_send(struct kernels *kernels)
{
    uint64_t now = now_ns();
    struct workload workload = {.ns = now - kernels->counted_ns};
    struct thread *thread;

    kernels->counted_ns = now;
    for (unsigned i = 0; (thread = thread_at(i)); i++) {
        struct site_table *table = &launching(kernels->source.context, thread)->sites;
        uint64_t eager_before = workload.launches[EAGER];

        if (!is_active(sampling(kernels, thread), table, now, &workload))
            continue;
        send_sites(kernels, table, workload.launches);
        leaks_count(session_of(&kernels->source), thread, workload.launches[EAGER] - eager_before);
    }
    message_flush(&kernels->counts.head);
    counter_add(GPUTAP_EAGER_LAUNCHES, workload.launches[EAGER]);
    counter_add(GPUTAP_GRAPH_LAUNCHES, workload.launches[GRAPH]);
    return workload;
}
