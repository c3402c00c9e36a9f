#include "collector/profile/estimate.h"

#include "collector/profile/weights.h"

#define NEGLIGIBLE_PART 0.01
#define ROUGH_PART 0.05
#define FAR_OUT_PART 0.1
#define LAST_TICK_NS 100e6 /* the GPU may have been busy for all of a tick that never came */

struct work {
    struct estimate *estimate;
    const struct profile *profile;
    struct weights weights;
    struct table rows;         /* the profile's rows under the same ids, then those never timed */
    double *cell_counts;       /* kernels, over the whole run */
    struct table whole_graphs; /* a row of whole graphs to its struct histogram */
};

static struct kernel_row *find_row(struct work *work, struct row_key key)
{
    struct kernel_row *row = table_get(&work->rows, &key, sizeof key);

    row->name = key.name == NO_ID ? NULL : profile_kernel_name(work->profile, key.name);
    row->process = key.process;
    row->group = key.group;
    return row;
}

static void add_place(struct ids *places, uint32_t place)
{
    size_t at = 0;

    while (at < places->count && places->at[at] < place)
        at++;
    if ((at < places->count && places->at[at] == place) || places->count == MAX_PLACES_LISTED)
        return;
    vec_push(places, place);
    memmove(&places->at[at + 1], &places->at[at], (places->count - 1 - at) * sizeof place);
    places->at[at] = place;
}

static void add_leaves(struct work *work)
{
    const struct profile *profile = work->profile;
    struct path_builder *paths = paths_begin(profile, &work->weights);
    double *variant_ns = allocate(profile->variants.count, sizeof *variant_ns);
    double *best_ns = allocate(table_count(&profile->rows), sizeof *best_ns);

    table_each (id, &profile->leaves) {
        const struct leaf_key *key = table_key(&profile->leaves, id);
        const struct leaf *leaf = table_value(&profile->leaves, id);
        const struct cell *cell = table_value(&profile->cells, leaf->cell);
        if (is_superseded(profile, cell))
            continue;

        const struct site_fields *site = &profile->strata.at[key->stratum].site;
        const struct variant_fields *variant = &profile->variants.at[key->variant].fields;
        bool is_tally = profile->variants.at[key->variant].is_name_only;
        uint32_t row_id = cell->row;
        struct kernel_row *row = table_value(&work->rows, row_id);
        struct path path = {site->process,
                            site->graph_id,
                            key->stack,
                            key->variant,
                            .samples = is_tally ? 0 : (uint64_t)leaf->count.plain,
                            .launches = weights_count(&work->weights, key->stratum, leaf->count),
                            .gpu_ns = weights_time(&work->weights, key->stratum, leaf->ns)};

        paths_add(paths, key->stratum, path, leaf->count);
        work->cell_counts[leaf->cell] += path.launches;
        *(site->graph_id ? &row->graph_launches : &row->eager_launches) += path.launches;
        row->is_count_estimated |=
            site->graph_id && work->weights.strata[key->stratum].launches >
                                  profile->strata.at[key->stratum].samples.count;
        row->samples += path.samples;
        row->is_timed |= is_tally || path.samples;
        row->gpu_ns.value += path.gpu_ns;
        if (is_tally)
            continue;
        add_place(&row->devices, variant->device);
        add_place(&row->streams, variant->stream);
        variant_ns[key->variant] += path.gpu_ns;
        if (variant_ns[key->variant] >= best_ns[row_id]) {
            best_ns[row_id] = variant_ns[key->variant];
            row->variant = variant;
            row->occupancy = occupancy_in_partition(
                variant, profile_device(profile, site->process, variant->device),
                profile_partition(profile, site->process, variant->stream));
        }
    }
    work->estimate->paths = paths_finish(paths);
    free(variant_ns);
    free(best_ns);
}

static void add_timings(struct work *work)
{
    const struct profile *profile = work->profile;

    table_each (id, &profile->cells) {
        const struct cell *cell = table_value(&profile->cells, id);
        struct kernel_row *row = table_value(&work->rows, cell->row);
        double *sums = cell->row == TOTAL_ROW ? work->estimate->timing_ns : row->timing_ns;

        for (int timing = 0; timing < TIMINGS && !is_superseded(profile, cell); timing++)
            sums[timing] += weights_time(&work->weights, cell->stratum, cell->timing_ns[timing]);
    }
}

/* A whole graph's durations are kept apart from its row's, since they may be superseded. */
static void add_whole_graphs(struct work *work)
{
    const struct profile *profile = work->profile;

    table_each (id, &profile->whole_graphs) {
        const struct cell *cell =
            table_value(&profile->cells, *(const uint32_t *)table_key(&profile->whole_graphs, id));
        if (!is_superseded(profile, cell))
            histogram_merge(table_get(&work->whole_graphs, &cell->row, sizeof cell->row),
                            table_value(&profile->whole_graphs, id));
    }
}

static const struct histogram *durations_of(const struct work *work, uint32_t row)
{
    uint32_t id = table_find(&work->whole_graphs, &row, sizeof row);

    return id == NO_ID ? table_value(&work->profile->rows, row)
                       : table_value(&work->whole_graphs, id);
}

static void add_untimed(struct work *work)
{
    const struct profile *profile = work->profile;

    for (size_t id = 0; id < profile->strata.count && !filter_needs_samples(profile->filter);
         id++) {
        const struct site_fields *site = &profile->strata.at[id].site;
        double untimed = work->weights.strata[id].untimed;
        if (!untimed ||
            (!site->graph_id &&
             !pattern_matches(&profile->filter->kernel, profile_kernel_name(profile, site->name))))
            continue;
        work->estimate->untimed_ns[site->process] += work->weights.strata[id].untimed_ns;
        if (site->graph_id)
            continue;

        struct kernel_row *row = find_row(work, row_key_of(profile, site->name, site->process));
        row->eager_launches += untimed;
        row->untimed_launches += untimed;
    }
}

static void finish_rows(struct work *work)
{
    struct estimate *estimate = work->estimate;

    for (uint32_t id = TOTAL_ROW + 1; id < table_count(&work->rows); id++) {
        struct kernel_row *row = table_value(&work->rows, id);
        double timed = row_launches(row) - row->untimed_launches;

        if (!row->is_timed && !row->untimed_launches) /* all its samples were superseded */
            continue;
        if (row->is_timed && timed > 0) {
            const struct histogram *durations = durations_of(work, id);
            row->gpu_ns.margin = margin_of(work->weights.rows[id]);
            row->mean_ns = (struct interval){row->gpu_ns.value / timed, row->gpu_ns.margin / timed};
            row->p50_ns = histogram_quantile(durations, 0.5);
            row->p99_ns = histogram_quantile(durations, 0.99);
        }
        estimate->gpu_ns.value += row->gpu_ns.value;
        estimate->launches += row_launches(row);
        estimate->samples += row->samples;
        vec_push(&estimate->kernels, *row);
    }
}

static void finish_total(struct work *work)
{
    struct estimate *estimate = work->estimate;
    double untimed_ns = 0, ends_ns = 0;

    for (size_t id = 0; id < work->profile->processes.count; id++) {
        const struct profiled_process *process = &work->profile->processes.at[id];

        if (process->kept && lacks_its_end(process))
            estimate->untimed_ns[id] += LAST_TICK_NS;
        else if (process->kept && process->flags & PROCESS_ENDED_ABRUPTLY)
            ends_ns += LAST_TICK_NS + loop_last_wait_ns(&process->loop);
        untimed_ns += estimate->untimed_ns[id];
    }
    estimate->gpu_ns.margin = margin_of(work->weights.rows[TOTAL_ROW]) + untimed_ns;
    estimate->is_rough = work->weights.sampling_margin_ns > ROUGH_PART * estimate->gpu_ns.value;
    estimate->has_rough_end = estimate->samples && ends_ns > FAR_OUT_PART * estimate->gpu_ns.value;
    estimate->is_at_least =
        untimed_ns > NEGLIGIBLE_PART * estimate->gpu_ns.value || work->profile->missed.count;
}

static void add_graph_cell(struct work *work, struct graph_row *graph, uint32_t id)
{
    const struct cell *cell = table_value(&work->profile->cells, id);
    double own_part = graph->launches / work->weights.strata[cell->stratum].launches;
    struct interval gpu_ns = {own_part * weights_time(&work->weights, cell->stratum, cell->ns),
                              own_part * margin_of(work->weights.cells[id])};

    if (cell->row == TOTAL_ROW) {
        graph->gpu_ns = gpu_ns;
        return;
    }

    const struct kernel_row *row = table_value(&work->rows, cell->row);
    double nodes = own_part * work->cell_counts[id] / graph->launches;
    graph->nodes += nodes;
    vec_push(&graph->kernels, (struct graph_part){row->name, nodes, gpu_ns});
}

static void add_graphs(struct work *work)
{
    const struct profile *profile = work->profile;
    struct graph_row *graphs = allocate(profile->strata.count, sizeof *graphs);
    bool selective = filter_needs_samples(profile->filter) || profile->filter->kernel.is_set;

    for (size_t id = 0; id < profile->strata.count; id++) {
        const struct stratum *stratum = &profile->strata.at[id];
        if (stratum->site.graph_id)
            graphs[id] = (struct graph_row){.process = stratum->site.process,
                                            .graph_id = stratum->site.graph_id,
                                            .launches = work->weights.strata[id].own_launches,
                                            .is_left_out = work->weights.strata[id].untimed > 0,
                                            .samples = (uint64_t)stratum->samples.count};
    }
    table_each (id, &profile->cells) {
        const struct cell *cell = table_value(&profile->cells, id);
        if (graphs[cell->stratum].launches > 0 && !is_superseded(profile, cell))
            add_graph_cell(work, &graphs[cell->stratum], id);
    }
    for (size_t id = 0; id < profile->strata.count; id++)
        if (graphs[id].kernels.count || (graphs[id].launches > 0 && !selective))
            vec_push(&work->estimate->graphs, graphs[id]);
    free(graphs);
}

static int compare_kernels(const void *left, const void *right)
{
    const struct kernel_row *a = left, *b = right;
    return ORDER(b->gpu_ns.value, a->gpu_ns.value) ?: strcmp(a->name, b->name);
}

static int compare_parts(const void *left, const void *right)
{
    const struct graph_part *a = left, *b = right;
    return ORDER(b->gpu_ns.value, a->gpu_ns.value) ?: strcmp(a->name, b->name);
}

static int compare_graphs(const void *left, const void *right)
{
    const struct graph_row *a = left, *b = right;
    return ORDER(b->gpu_ns.value, a->gpu_ns.value) ?: ORDER(b->launches, a->launches);
}

void estimate_compute(struct estimate *estimate, const struct profile *profile)
{
    struct work work = {.estimate = estimate,
                        .profile = profile,
                        .rows.value_size = sizeof(struct kernel_row),
                        .whole_graphs.value_size = sizeof(struct histogram),
                        .cell_counts = allocate(table_count(&profile->cells), sizeof(double))};

    *estimate = (struct estimate){.profile = profile,
                                  .untimed_ns = allocate(profile->processes.count, sizeof(double))};
    weights_compute(&work.weights, profile);
    table_each (id, &profile->rows)
        find_row(&work, *(const struct row_key *)table_key(&profile->rows, id));
    add_leaves(&work);
    add_timings(&work);
    add_whole_graphs(&work);
    add_untimed(&work);
    finish_rows(&work);
    finish_total(&work);
    add_graphs(&work);

    vec_sort(&estimate->kernels, compare_kernels);
    vec_sort(&estimate->graphs, compare_graphs);
    vec_each (graph, &estimate->graphs)
        vec_sort(&graph->kernels, compare_parts);
    pc_profiles_compute(&estimate->pc_profiles, profile);

    weights_free(&work.weights);
    table_each (id, &work.whole_graphs)
        histogram_free(table_value(&work.whole_graphs, id));
    table_free(&work.whole_graphs);
    table_free(&work.rows);
    free(work.cell_counts);
}

void estimate_free(struct estimate *estimate)
{
    vec_each (row, &estimate->kernels) {
        vec_free(&row->devices);
        vec_free(&row->streams);
    }
    vec_each (graph, &estimate->graphs)
        vec_free(&graph->kernels);
    vec_free(&estimate->kernels);
    vec_free(&estimate->graphs);
    vec_free(&estimate->paths);
    free(estimate->untimed_ns);
    pc_profiles_free(&estimate->pc_profiles);
}
