#include "collector/profile/weights.h"

#include <math.h>

#include "collector/profile/drift.h"
#include "collector/profile/level.h"
#include "collector/profile/tally.h"

/*
 * The agent's totals are running ones, so they make up for any message with counts that was lost.
 */
static struct stratum_estimate count_launches(const struct stratum *stratum,
                                              const struct process_counts *counts)
{
    bool is_graph = stratum->site.graph_id;
    double launches =
        stratum->launches * ratio(counts->launches[is_graph], counts->attributed[is_graph]);

    if (!stratum->samples.count)
        return (struct stratum_estimate){.own_launches = launches, .untimed = launches};
    launches = MAX(launches, stratum->fresh_samples);
    return (struct stratum_estimate){.own_launches = launches, .launches = launches};
}

static struct weighted factors_of(const struct stratum *stratum,
                                  const struct stratum_estimate *estimate)
{
    if (stratum->has_older_samples || !estimate->launches)
        return (struct weighted){.linear = ratio(estimate->launches, stratum->samples.weight)};

    struct weighted own = sample_set_fit(&stratum->samples, estimate->own_launches);
    double scale = estimate->launches / estimate->own_launches;
    return (struct weighted){own.plain * scale, own.linear * scale, own.square * scale};
}

static struct pooled_spread *pool_rows(const struct profile *profile)
{
    struct pooled_spread *rows = allocate(table_count(&profile->rows), sizeof *rows);

    table_each (id, &profile->cells) {
        const struct cell *cell = table_value(&profile->cells, id);
        double samples = profile->strata.at[cell->stratum].samples.count,
               mean = cell->ns.plain / samples;

        if (mean > 0 && !is_superseded(profile, cell)) {
            rows[cell->row].relative_squares +=
                MAX(cell->ns_squares.plain / (mean * mean) - samples, 0);
            rows[cell->row].freedom += samples - 1;
        }
    }
    return rows;
}

static void add_cell_error(struct weights *weights, const struct profile *profile, uint32_t id,
                           const struct pooled_spread *rows)
{
    const struct cell *cell = table_value(&profile->cells, id);
    const struct stratum *stratum = &profile->strata.at[cell->stratum];
    const struct stratum_estimate *estimate = &weights->strata[cell->stratum];
    struct pooled_spread pool = rows[rows[cell->row].freedom ? cell->row : TOTAL_ROW];

    if (stratum->has_older_samples) /* a live view shows no intervals */
        return;

    /* Tallies do not say how many of their launches such a filter would keep. */
    bool uses_tallies = !filter_needs_samples(profile->filter);
    double launches = estimate->launches - (uses_tallies ? estimate->borrowed.launches : 0);
    struct sampling_error error =
        sample_set_error(&stratum->samples, launches, cell->ns, cell->ns_squares, pool);
    if (uses_tallies && tally_covers(stratum, estimate, cell))
        error = tally_error(stratum, estimate, error, pool);
    else
        error.variance *= estimate->time_scale * estimate->time_scale;
    if (error.variance <= 0)
        return;

    struct variance *sums[] = {&weights->cells[id], &weights->rows[cell->row]};
    for (size_t i = 0; i < COUNT_OF(sums); i++) {
        variance_add(sums[i], error.variance, error.freedom);
        variance_add_skew(sums[i], error.variance, error.relative_spread, error.samples);
    }
}

/*
 * The error that a site's samples share stays however many there are. The part that comes from
 * events alone is one offset for all sites, so in a row its deviations add, and not their squares.
 */
static void add_shared_errors(struct weights *weights, const struct profile *profile)
{
    double *commons = allocate(table_count(&profile->rows), sizeof *commons);

    table_each (id, &profile->cells) {
        const struct cell *cell = table_value(&profile->cells, id);
        const struct stratum *stratum = &profile->strata.at[cell->stratum];
        if (is_superseded(profile, cell))
            continue;

        double ns = weights_time(weights, cell->stratum, cell->ns);
        double own = ns * ratio(stratum->own_error, stratum->samples.weight);
        double common = ns * ratio(stratum->common_error, stratum->samples.weight);
        variance_add(&weights->cells[id], (own + common) * (own + common), INFINITY);
        variance_add(&weights->rows[cell->row], own * (own + 2 * common), INFINITY);
        commons[cell->row] += common;
    }
    table_each (row, &profile->rows)
        variance_add(&weights->rows[row], commons[row] * commons[row], INFINITY);
    free(commons);
}

void weights_compute(struct weights *weights, const struct profile *profile)
{
    weights->strata = allocate(profile->strata.count, sizeof *weights->strata);
    weights->rows = allocate(table_count(&profile->rows), sizeof *weights->rows);
    weights->cells = allocate(table_count(&profile->cells), sizeof *weights->cells);

    for (size_t id = 0; id < profile->strata.count; id++) {
        const struct stratum *stratum = &profile->strata.at[id];
        weights->strata[id] =
            count_launches(stratum, &profile->processes.at[stratum->site.process].counts);
        weights->strata[id].tallied =
            tally_usable(profile, stratum, weights->strata[id].own_launches);
    }
    if (!profile->by_process) /* a live view uses no tallies */
        drift_extend_tallies(weights->strata, weights->rows, profile);
    stand_ins_assign(weights->strata, weights->rows, profile);
    for (size_t id = 0; id < profile->strata.count; id++) {
        weights->strata[id].factors = factors_of(&profile->strata.at[id], &weights->strata[id]);
        weights->strata[id].time_scale = tally_scale(&profile->strata.at[id], &weights->strata[id]);
    }

    struct pooled_spread *rows = pool_rows(profile);
    table_each (id, &profile->cells)
        if (!is_superseded(profile, table_value(&profile->cells, id)))
            add_cell_error(weights, profile, id, rows);
    free(rows);
    level_add_errors(weights->strata, weights->rows, profile);
    weights->sampling_margin_ns = margin_of(weights->rows[TOTAL_ROW]);
    add_shared_errors(weights, profile);
}

void weights_free(struct weights *weights)
{
    free(weights->strata);
    free(weights->rows);
    free(weights->cells);
}
