#include "agent/sources/kernels/retirement.h"

/* This doubles each time, or a loop with more sites than fit would keep retiring its own. */
#define FIRST_IDLE_NS (1 * NS_PER_S)
#define LONGEST_IDLE_NS (600 * NS_PER_S)

enum {
    WORTH_A_SWEEP = 256 /* sites; the sweep takes the launching thread about 0.2 ms */
};

static bool keep_awaited_site(void *now_ns, struct admission *admission)
{
    if (admission->pick.site)
        admission->pick.site->last_seen_ns = *(const uint64_t *)now_ns;
    return false;
}

static bool is_idle(const struct site *site, uint64_t since_ns)
{
    return site->last_seen_ns && site->last_seen_ns < since_ns;
}

static bool has_enough_idle(const struct site_table *table, uint64_t since_ns)
{
    uint32_t idle = 0;

    for (uint32_t i = 0; i < table->count; i++)
        idle += is_idle(&table->sites[i], since_ns);
    return idle >= WORTH_A_SWEEP;
}

static void retire(struct kernels *kernels, struct site_table *table, uint64_t since_ns)
{
    correlation_settle(&kernels->correlation, keep_awaited_site, &kernels->counted_ns);
    correlation_lock(&kernels->correlation);
    for (struct site *site = table->sites; site < table->sites + table->count; site++) {
        if (is_idle(site, since_ns) &&
            model_of(&kernels->calibrations.models, site->key.shape) != site) {
            calibration_forget(&kernels->calibrations, site);
            site_retire(site);
        }
    }
    correlation_unlock(&kernels->correlation);
    table->has_retired_sites = true;
}

void retirement_tend(struct kernels *kernels)
{
    struct thread *thread;

    if (kernels->calibrations.visit) /* it keeps pointers to the sites that it has seen */
        return;
    for (unsigned i = 0; (thread = thread_at(i)); i++) {
        struct site_table *table = &launching(kernels->source.context, thread)->sites;
        uint64_t *idle_ns = &sampling(kernels, thread)->retiring_idle_ns;

        if (!sites_are_full(table))
            continue;
        *idle_ns = *idle_ns ?: FIRST_IDLE_NS;

        uint64_t since_ns = kernels->counted_ns - MIN(*idle_ns, kernels->counted_ns);
        if (has_enough_idle(table, since_ns)) {
            retire(kernels, table, since_ns);
            *idle_ns = MIN(2 * *idle_ns, LONGEST_IDLE_NS);
        }
    }
}
