#include "collector/serve/aggregate.h"

#include "collector/profile/breakdown.h"
#include "collector/recorder/amounts.h"
#include "collector/util/fail.h"

#define LONGEST_WAIT_NS (90 * NS_PER_S) /* more than the join holds a graph's only sample */

/* An agent may claim anything, and a total past 2^53 would hide every later loss from a reader. */
#define MOST_AT_ONCE UINT64_C(10000000000)

struct increment_key {
    uint32_t process, device, label;
};

struct sorted_increment {
    struct increment_key key;
    struct usage usage;
};

void totals_init(struct totals *totals)
{
#define CAUSE(name, text, counter) text,
    static const char *const causes[] = {LOSSES(CAUSE)};

    *totals = (struct totals){.losses.value_size = sizeof(uint64_t),
                              .counters.value_size = sizeof(uint64_t)};
    for (size_t i = 0; i < COUNT_OF(causes); i++)
        table_intern(&totals->losses, causes[i], strlen(causes[i]));
}

void totals_free(struct totals *totals)
{
    table_free(&totals->losses);
    table_free(&totals->counters);
}

static void add_amounts(struct table *totals, struct table *added, const struct table *amounts)
{
    table_each (id, amounts) {
        const char *name = table_key(amounts, id);
        uint64_t amount = *(const uint64_t *)table_value(amounts, id);
        uint64_t *before = table_get(added, name, strlen(name));

        *(uint64_t *)table_get(totals, name, strlen(name)) += MIN(amount - *before, MOST_AT_ONCE);
        *before = amount;
    }
}

static enum agent_state state_of(const struct recorded_process *process)
{
    if (process->off_reason)
        return AGENT_OFF;
    return process->has_status || process->flags & PROCESS_UNWEIGHTED ? AGENT_COLLECTING
                                                                      : AGENT_WAITING;
}

/* A segment that a process has left still has its older figures. */
static void update_tracing(struct tracing_state *state, const struct recorded_process *process,
                           uint64_t segment)
{
    if ((process->has_status || process->flags & PROCESS_UNWEIGHTED) && segment >= state->segment)
        *state = (struct tracing_state){.is_known = true,
                                        .segment = segment,
                                        .mode = tracing_mode_of(process->flags),
                                        .visits = process->visits,
                                        .leaked_bytes = process->leaked_bytes,
                                        .leak_limit_bytes = process->leak_limit_bytes};
}

static void update_entries(struct segment *segment)
{
    for (uint32_t id = 0; id < segment->processes.count; id++) {
        struct recorded_process process = recorder_process(segment->recorder, id);
        struct segment_process *known = &segment->processes.at[id];

        known->entry->overhead_ns += (double)(process.overhead_ns - known->overhead_added_ns);
        known->overhead_added_ns = process.overhead_ns;
        known->entry->pace.steps += (double)(process.steps - known->steps_added);
        known->entry->pace.steps_ns += (double)(process.steps_ns - known->steps_added_ns);
        known->steps_added = process.steps;
        known->steps_added_ns = process.steps_ns;
        update_tracing(&known->entry->tracing, &process, segment->serial);
        if (id < segment->profile.processes.count)
            incidents_update(&known->entry->incidents, &segment->profile, id, segment->serial,
                             &known->failures_added);
        known->is_closed = process.is_closed;
        if (process.is_closed)
            continue;
        if (process.off_reason && known->entry->state != AGENT_OFF)
            say("profiling went off in PID %u: %s", process.pid, process.off_reason);
        known->entry->state = state_of(&process);
        known->entry->is_leaking |= process.flags & GPUTAP_LEAKING;
    }
}

static uint32_t label_of(struct segment *segment, uint32_t name)
{
    uint32_t *known = table_get(&segment->label_ids, &name, sizeof name);
    char label[KERNEL_LABEL_BYTES];

    if (!*known) {
        kernel_label(label, profile_kernel_name(&segment->profile, name));
        *known = table_intern(&segment->kernel_labels, label, strlen(label)) + 1;
    }
    return *known - 1;
}

static void add_leaves(struct segment *segment, const struct weights *weights,
                       struct table *increments)
{
    const struct profile *profile = &segment->profile;

    while (segment->added.count < table_count(&profile->leaves))
        vec_push(&segment->added, (struct usage){0});
    table_each (id, &profile->leaves) {
        const struct leaf_key *leaf_key = table_key(&profile->leaves, id);
        struct usage weighted = segment->recent.leaves.at[id].weighted;
        double factor = weights->strata[leaf_key->stratum].factors.linear;
        if (!factor || !weighted.launches)
            continue;

        const struct variant_fields *variant = &profile->variants.at[leaf_key->variant].fields;
        struct usage usage = {factor * weighted.launches, factor * weighted.gpu_ns};
        struct increment_key key = {profile->strata.at[leaf_key->stratum].site.process,
                                    variant->device, label_of(segment, variant->name)};
        if (is_nccl(profile, leaf_key->variant))
            segment->processes.at[key.process].entry->nccl_ns += usage.gpu_ns;
        usage_add(&segment->added.at[id], usage);
        usage_add(table_get(increments, &key, sizeof key), usage);
    }
}

static void keep_untimed(struct segment *segment, const struct weights *weights,
                         struct table *increments, uint64_t now)
{
    const struct profile *profile = &segment->profile;

    for (size_t id = 0; id < profile->strata.count; id++) {
        const struct site_fields *site = &profile->strata.at[id].site;
        const struct segment_process *known = &segment->processes.at[site->process];
        uint64_t *since = &segment->recent.strata.at[id].waiting_since_ns;
        double launches = weights->strata[id].untimed;

        *since = launches ? *since ?: now : 0;
        if (!launches)
            continue;
        if (!known->is_closed && now < *since + LONGEST_WAIT_NS) {
            segment->recent.strata.at[id].waiting = launches;
            continue;
        }
        *since = 0;
        known->entry->untimed_launches += launches;
        if (!site->graph_id) {
            struct increment_key key = {site->process, UNKNOWN_DEVICE,
                                        label_of(segment, site->name)};
            usage_add(table_get(increments, &key, sizeof key),
                      (struct usage){.launches = launches});
        }
    }
}

static int compare_increments(const void *left, const void *right)
{
    const struct sorted_increment *a = left, *b = right;
    return ORDER(b->usage.gpu_ns, a->usage.gpu_ns);
}

static void add_increments(struct segment *segment, const struct table *increments, double seconds)
{
    VEC(struct sorted_increment) sorted = {0};

    table_each (id, increments)
        vec_push(&sorted,
                 (struct sorted_increment){*(const struct increment_key *)table_key(increments, id),
                                           *(const struct usage *)table_value(increments, id)});
    vec_sort(&sorted, compare_increments);
    vec_each (each, &sorted) {
        const struct device_fields *gpu =
            profile_device(&segment->profile, each->key.process, each->key.device);
        struct increment increment = {table_key(&segment->kernel_labels, each->key.label),
                                      profile_text(&segment->profile, gpu ? gpu->uuid : 0),
                                      each->key.device, each->usage, seconds};
        series_add(&segment->processes.at[each->key.process].entry->series,
                   &segment->registry->limits, &increment);
    }
    vec_free(&sorted);
}

void aggregate(struct segment *segment, struct totals *totals)
{
    struct table increments = {.value_size = sizeof(struct usage)};
    struct weights weights;
    uint64_t now = now_ns();

    if (segment->recorder) {
        recorder_flush(segment->recorder);
        update_entries(segment);
    }
    add_amounts(&totals->losses, &segment->losses_added, &segment->profile.losses);
    add_amounts(&totals->counters, &segment->counters_added, &segment->profile.counters);

    recent_update(&segment->recent, &segment->profile, &weights);
    add_leaves(segment, &weights, &increments);
    keep_untimed(segment, &weights, &increments, now);
    add_increments(segment, &increments, to_seconds(now - segment->aggregated_ns));
    vec_each (known, &segment->processes)
        if (!known->is_closed)
            pace_update(&known->entry->pace, &known->entry->series, now);
    segment->aggregated_ns = now;
    weights_free(&weights);
    table_free(&increments);
}
