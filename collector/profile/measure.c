#include "collector/profile/measure.h"

#include "collector/profile/census.h"
#include "collector/profile/collective.h"
#include "collector/profile/level.h"
#include "collector/profile/loop_read.h"
#include "collector/profile/numbering.h"
#include "collector/profile/stacks.h"
#include "collector/profile/tally.h"

enum {
    DISTURBED_PART =
        10 /* a tick of which the agent took a tenth, as a visit does, is not typical */
};

static uint32_t find_cell(struct profile *profile, uint32_t stratum, uint32_t row)
{
    uint32_t key[] = {stratum, row};
    uint32_t id = table_intern(&profile->cells, key, sizeof key);
    struct cell *cell = table_value(&profile->cells, id);

    cell->stratum = stratum;
    cell->row = row;
    return id;
}

static struct leaf *find_leaf(struct profile *profile, struct leaf_key key)
{
    struct leaf *leaf = table_get(&profile->leaves, &key, sizeof key);

    if (!leaf->count.plain) {
        struct row_key row = row_key_of(profile, profile->variants.at[key.variant].fields.name,
                                        profile->strata.at[key.stratum].site.process);
        leaf->cell =
            find_cell(profile, key.stratum, table_intern(&profile->rows, &row, sizeof row));
    }
    return leaf;
}

static struct cell *add_to_cell(struct profile *profile, uint32_t id, double ns)
{
    struct cell *cell = table_value(&profile->cells, id);

    if (!cell->in_sample)
        vec_push(&profile->touched, id);
    cell->in_sample = true;
    cell->in_sample_ns += ns;
    return cell;
}

/*
 * A graph's first split sample starts its sums anew. The site of graphs past the limit keeps both
 * kinds, which are of different graphs there. So does a graph that was first split like another,
 * since it may never be split again.
 */
static void note_split(struct profile *profile, struct stratum *stratum, enum gputap_timing timing)
{
    struct cell *total = table_value(&profile->cells, stratum->total_cell);

    stratum->is_modelled |= timing == GPUTAP_EVENTS_ONLY;
    if (stratum->is_split || stratum->is_modelled || !stratum->site.graph_id ||
        stratum->site.graph_id == GPUTAP_OTHER_GRAPHS)
        return;
    *total = (struct cell){.stratum = total->stratum, .row = total->row};
    *stratum = (struct stratum){.site = stratum->site,
                                .launches = stratum->launches,
                                .looped_launches = stratum->looped_launches,
                                .tally = stratum->tally,
                                .fresh_samples = stratum->fresh_samples,
                                .total_cell = stratum->total_cell,
                                .is_split = true};
}

/* A launch whose kernels the filter drops still counts, as one in which those took no time. */
bool measure_begin(struct profile *profile, struct timed_launch *launch)
{
    struct stratum *stratum = &profile->strata.at[launch->stratum];

    if (!profile->processes.at[stratum->site.process].kept ||
        !filter_share_of(profile->filter, launch->time_ns, 0))
        return false;
    profile->duration_ns = MAX(profile->duration_ns, launch->time_ns);
    if (stratum->total_cell == NO_ID)
        stratum->total_cell = find_cell(profile, launch->stratum, TOTAL_ROW);
    if (!launch->is_whole_graph)
        note_split(profile, stratum, launch->timing);
    else if (stratum->is_split)
        return false;
    sample_set_add(&stratum->samples, launch->weight);
    stratum->fresh_samples++;
    *(launch->timing == GPUTAP_EVENTS_ONLY ? &stratum->common_error : &stratum->own_error) +=
        launch->weight * launch->shared_error;
    stratum->fresh_weight += launch->weight;
    tally_note_sample(stratum, launch->weight, launch->timing, launch->ns);
    level_note_sample(profile, launch->stratum, launch->timing,
                      shifted_time(profile, launch->time_ns), launch->ns);
    launch->capture = capture_begin_launch(profile, &stratum->site);
    return launch->capture || profile->stacks.at[launch->stack].kept;
}

void measure_kernel(struct profile *profile, const struct timed_launch *launch, uint32_t variant,
                    uint64_t ns)
{
    const struct variant *kernel = &profile->variants.at[variant];
    uint32_t stack =
        launch->capture
            ? stack_with_capture(profile, launch->stack,
                                 capture_next_stack(launch->capture, kernel->fields.name))
            : launch->stack;

    if (!kernel->name_kept || !profile->stacks.at[stack].kept ||
        !filter_keeps_place(profile->filter, kernel->fields.device, kernel->fields.stream))
        return;

    struct leaf *leaf = find_leaf(profile, (struct leaf_key){launch->stratum, stack, variant});
    weighted_add(&leaf->ns, launch->weight, (double)ns);
    weighted_add(&leaf->count, launch->weight, 1);
    add_to_cell(profile, profile->strata.at[launch->stratum].total_cell, (double)ns);

    struct cell *cell = add_to_cell(profile, leaf->cell, (double)ns);
    cell->is_whole_graph = kernel->is_whole_graph;
    histogram_add(cell->is_whole_graph
                      ? table_get(&profile->whole_graphs, &leaf->cell, sizeof leaf->cell)
                      : table_value(&profile->rows, cell->row),
                  ns, launch->weight);
    if (kernel->collective && !profile->by_process) {
        struct collective collective = collective_of(profile, variant, stack);

        histogram_add(table_get(&profile->collective_times, &collective, sizeof collective), ns,
                      launch->weight);
    }
}

/* A graph's kernels are not independent, so what varies is a launch's sum for each row. */
void measure_end(struct profile *profile, const struct timed_launch *launch)
{
    vec_each (id, &profile->touched) {
        struct cell *cell = table_value(&profile->cells, *id);
        weighted_add(&cell->ns, launch->weight, cell->in_sample_ns);
        weighted_add(&cell->ns_squares, launch->weight, cell->in_sample_ns * cell->in_sample_ns);
        weighted_add(&cell->timing_ns[launch->timing], launch->weight, cell->in_sample_ns);
        cell->in_sample_ns = 0;
        cell->in_sample = false;
    }
    profile->touched.count = 0;
}

static bool is_whole_graph(const struct profile *profile, struct fields kernels)
{
    uint32_t variant = field_variant(profile, &kernels);

    return !kernels.malformed && profile->variants.at[variant].is_whole_graph;
}

static double total_ns(struct fields kernels)
{
    double ns = 0;

    while (fields_left(&kernels) && !kernels.malformed) {
        field_number(&kernels); /* its variant */
        field_number(&kernels); /* its start */
        ns += (double)field_number(&kernels);
    }
    return ns;
}

/* A timeline's calls stand in for its samples. A trace's samples are the launches that lack one. */
static bool has_stand_ins(const struct profile *profile, uint32_t stratum)
{
    uint32_t flags = profile->processes.at[profile->strata.at[stratum].site.process].flags;

    return (flags & (PROCESS_TIMELINE | PROCESS_IMPORTED)) == PROCESS_TIMELINE;
}

void measure_sample(struct profile *profile, struct fields *fields)
{
    struct timed_launch launch;

    launch.stratum = field_site(profile, fields);
    launch.stack = field_stack(profile, fields);
    launch.time_ns = field_number(fields);
    launch.weight = (double)field_number(fields) / WEIGHT_UNIT;

    struct fields kernels = field_bytes(fields);
    field_number(fields); /* the first kernel's start */
    field_number(fields); /* the thread */
    field_number(fields); /* the correlation id */
    launch.timing = known_timing(field_number(fields));
    launch.shared_error = (double)(uint32_t)field_number(fields) / SHARED_ERROR_UNIT;
    launch.ns = total_ns(kernels);
    launch.is_whole_graph = is_whole_graph(profile, kernels);
    fields->malformed |= launch.weight < 1;
    if (fields->malformed || has_stand_ins(profile, launch.stratum) ||
        !measure_begin(profile, &launch))
        return;
    while (fields_left(&kernels) && !kernels.malformed) {
        uint32_t variant = field_variant(profile, &kernels);
        field_number(&kernels); /* its start */
        uint64_t ns = field_number(&kernels);
        if (!kernels.malformed)
            measure_kernel(profile, &launch, variant, ns);
    }
    fields->malformed |= kernels.malformed;
    measure_end(profile, &launch);
}

/* A tally stands in as the kernel's one sample, which has no stack, place or geometry. */
void measure_unpicked_kernels(struct profile *profile)
{
    for (uint32_t id = 0; id < profile->strata.count && !filter_needs_samples(profile->filter);
         id++) {
        const struct stratum *stratum = &profile->strata.at[id];
        struct tally tally = tally_usable(profile, stratum, stratum->launches);
        struct row_key row = row_key_of(profile, stratum->site.name, stratum->site.process);

        if (stratum->site.graph_id || !tally.launches || !profile->stacks.count ||
            table_find(&profile->rows, &row, sizeof row) != NO_ID ||
            !pattern_matches(&profile->filter->kernel, profile_kernel_name(profile, row.name)))
            continue;

        struct timed_launch launch = {id, .weight = stratum->launches,
                                      .ns = tally.ns / tally.launches, .timing = GPUTAP_TRACED};
        if (!measure_begin(profile, &launch))
            continue;

        struct variant variant = {{.name = row.name},
                                  .name_kept = true,
                                  .collective = collective_kind(profile, row.name),
                                  .is_name_only = true};
        vec_push(&profile->variants, variant);
        measure_kernel(profile, &launch, (uint32_t)profile->variants.count - 1,
                       (uint64_t)launch.ns);
        measure_end(profile, &launch);
    }
}

void measure_tick(struct profile *profile, struct fields *fields)
{
    uint32_t id = field_process(profile, fields);
    uint64_t start_ns = field_number(fields), length_ns = field_number(fields);
    double eager = (double)field_number(fields), graphs = (double)field_number(fields);
    struct fields counts = field_bytes(fields);
    bool is_disturbed = field_number(fields) > length_ns / DISTURBED_PART;
    double share = filter_share_of(profile->filter, start_ns, length_ns);

    if (fields->malformed)
        return;
    profile->duration_ns = MAX(profile->duration_ns, start_ns + length_ns);

    struct profiled_process *process = &profile->processes.at[id];
    struct span tick = {shifted_time(profile, start_ns),
                        shifted_time(profile, start_ns + length_ns)};
    process->heard =
        (struct span){process->heard.end ? process->heard.start : tick.start, tick.end};
    if (!process->kept || !share)
        return;
    process->counts.launches[false] += eager * share;
    process->counts.launches[true] += graphs * share;
    process->counts.seconds += to_seconds(length_ns) * share;
    loop_add_tick(&process->loop, tick, share, eager + graphs > 0, is_disturbed);

    while (fields_left(&counts)) {
        uint32_t site = field_site(profile, &counts);
        double launches = (double)field_number(&counts) * share;

        fields->malformed = counts.malformed || profile->strata.at[site].site.process != id;
        if (fields->malformed)
            return;
        profile->strata.at[site].launches += launches;
        loop_add_launches(profile, site, launches);
        process->counts.attributed[profile->strata.at[site].site.graph_id != 0] += launches;
    }
}

/* A site that has not been timed again keeps what it has: that is all there is to go by. */
static double fade_of(const struct profile *profile, uint32_t id, double fade)
{
    const struct stratum *stratum = &profile->strata.at[id];

    if (!stratum->fresh_samples)
        return 1;
    return fade_behind(fade, stratum->samples.weight,
                       MAX(stratum->launches, stratum->fresh_weight));
}

void profile_start_period(struct profile *profile, double fade)
{
    hardware_start_period(&profile->hardware);
    vec_each (process, &profile->processes)
        process->counts = (struct process_counts){0};
    table_each (id, &profile->cells) {
        struct cell *cell = table_value(&profile->cells, id);
        double keep = fade_of(profile, cell->stratum, fade);
        cell->ns.linear *= keep;
        for (int timing = 0; timing < TIMINGS; timing++)
            cell->timing_ns[timing].linear *= keep;
    }
    table_each (id, &profile->leaves) {
        const struct leaf_key *key = table_key(&profile->leaves, id);
        struct leaf *leaf = table_value(&profile->leaves, id);
        leaf->ns.linear *= fade_of(profile, key->stratum, fade);
        leaf->count.linear *= fade_of(profile, key->stratum, fade);
    }
    for (uint32_t id = 0; id < profile->strata.count; id++) {
        struct stratum *stratum = &profile->strata.at[id];
        double keep = fade_of(profile, id, fade);
        *stratum = (struct stratum){
            .site = stratum->site,
            .total_cell = stratum->total_cell,
            .is_split = stratum->is_split,
            .is_modelled = stratum->is_modelled,
            .own_error = stratum->own_error * keep,
            .common_error = stratum->common_error * keep,
            .samples = {stratum->samples.count, .weight = stratum->samples.weight * keep},
            .has_older_samples = stratum->samples.count > 0};
    }
}
