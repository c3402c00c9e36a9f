#include "agent/sources/kernels/counts.h"

#include <math.h>

#include "agent/cupti/leaks.h"
#include "agent/sources/kernels/tallies.h"
#include "common/base.h"

#define ACTIVE_NS (2 * NS_PER_S)

/* A visit is wanted when the sites that ask for one have this share of the recent GPU time. */
#define WORTH_A_VISIT 0.005
#define LEAST_ASKING_NS 1e3
#define MEMORY_SECONDS 1.0
#define UNTIMED_KERNEL_NS 10e3
#define UNTIMED_GRAPH_NS 1e6

/* A site that is seen in one tick only would be gone before a visit came, but its shape may not. */
static bool asks_for_visit(struct kernels *kernels, struct site *site)
{
    if (site->last_seen_ns)
        return calibration_asks_for_visit(&kernels->calibrations, site, kernels->counted_ns,
                                          kernels->budget.room);
    return site->key.graph_id &&
           models_ask_for_visit(&kernels->calibrations.models, site->key.shape, kernels->counted_ns,
                                kernels->calibrations.visits + 1);
}

static void weigh_site(struct kernels *kernels, struct site *site, uint64_t launches)
{
    double ns = site->calibration ? site->calibration->recent_ns : 0;

    ns = (double)launches * (ns ?: site->key.graph_id ? UNTIMED_GRAPH_NS : UNTIMED_KERNEL_NS);
    kernels->recent_gpu_ns += ns;
    if (asks_for_visit(kernels, site))
        kernels->asking_gpu_ns += ns;
}

/* Adds the thread's new launches to `launches`, from the very counts that are sent. */
static void send_sites(struct kernels *kernels, struct site_table *table,
                       uint64_t launches[LAUNCH_KINDS])
{
    uint32_t count = atomic_load_explicit(&table->count, memory_order_acquire);
    struct gputap_message *head = &kernels->counts.head;

    for (uint32_t i = 0; i < count; i++) {
        struct site *site = &table->sites[i];
        uint64_t fresh = site->head.launches - site->launches_sent;
        if (!fresh)
            continue;
        if (!session_of(&kernels->source))
            weigh_site(kernels, site, fresh);
        site->launches_sent += fresh;
        site->last_seen_ns = kernels->counted_ns;
        launches[site->key.graph_id ? GRAPH : EAGER] += fresh;
        kernels->counts.at[head->count++] = (struct gputap_count){site->key, fresh};
        if (head->count == COUNT_OF(kernels->counts.at))
            message_flush(head);
    }
}

/* Counts the thread into `workload` for each kind of launch that it has made lately. */
static bool is_active(struct sampling_thread *own, const struct thread *thread,
                      const struct site_table *table, uint64_t now, struct workload *workload)
{
    bool has_launched = false;

    for (enum launch_kind kind = 0; kind < LAUNCH_KINDS; kind++) {
        uint64_t launches = RELAXED(table->launches[kind]) +
                            (kind == EAGER ? RELAXED(thread->shortcut.launches) : 0);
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
    kernels->recent_gpu_ns *= exp(-to_seconds(workload.ns) / MEMORY_SECONDS);
    kernels->asking_gpu_ns *= exp(-to_seconds(workload.ns) / MEMORY_SECONDS);
    correlation_lock(&kernels->correlation);
    for (unsigned i = 0; (thread = thread_at(i)); i++) {
        struct site_table *table = &launching(kernels->source.context, thread)->sites;
        uint64_t eager_before = workload.launches[EAGER];

        if (!is_active(sampling(kernels, thread), thread, table, now, &workload))
            continue;
        send_sites(kernels, table, workload.launches);
        if (session_of(&kernels->source))
            leaks_count(session_of(&kernels->source), thread,
                        workload.launches[EAGER] - eager_before);
    }
    tallies_send(kernels, false);
    correlation_unlock(&kernels->correlation);
    message_flush(&kernels->counts.head);
    kernels->source.context->visit.is_wanted =
        kernels->asking_gpu_ns > MAX(WORTH_A_VISIT * kernels->recent_gpu_ns, LEAST_ASKING_NS);
    counter_add(GPUTAP_EAGER_LAUNCHES, workload.launches[EAGER]);
    counter_add(GPUTAP_GRAPH_LAUNCHES, workload.launches[GRAPH]);
    return workload;
}
