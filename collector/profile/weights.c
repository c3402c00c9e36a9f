#include "collector/profile/weights.h"

#include <math.h>

#define UNKNOWN_WITHIN_SITE 0.25 /* a relative variance, where the samples can say nothing */
#define FEW_SAMPLES 4
#define CHANCE_DEVIATIONS 3

struct pooled {
    double relative_squares, freedom;
};

/* The agent's totals are running ones, so they make up for any message with counts that was lost.
 */
static struct stratum_estimate count_launches(const struct stratum *stratum,
                                              const struct process_counts *counts)
{
    bool is_graph = stratum->site.graph_id;
    double launches =
        stratum->launches * ratio(counts->launches[is_graph], counts->attributed[is_graph]);

    if (!stratum->samples)
        return (struct stratum_estimate){.own_launches = launches, .untimed = launches};
    launches = MAX(launches, stratum->fresh_samples);
    return (struct stratum_estimate){.own_launches = launches, .launches = launches};
}

/*
 * The weights add up to the count only on average. As far as chance explains the difference, it is
 * put on the samples that were least sure to be taken, so a launch that was sure to be timed stands
 * for itself alone. A larger shortfall is of samples that were lost, and all make up for it alike.
 * No sample ever stands for less than itself.
 */
static struct weighted fit_weights(const struct stratum *stratum, double launches)
{
    double shortfall = launches - stratum->weight;
    double chance = CHANCE_DEVIATIONS * sqrt(stratum->weight_variance);
    double by_chance =
        CLAMP(shortfall, -MIN(chance, ratio(stratum->weight_variance, stratum->heaviest)), chance);
    double square = ratio(by_chance, stratum->weight_variance);

    if (shortfall >= by_chance)
        return (struct weighted){0, 1 + (shortfall - by_chance) / stratum->weight, square};

    double untimed = stratum->weight + by_chance - stratum->samples;
    double kept = MIN(ratio(launches - stratum->samples, untimed), 1);
    return (struct weighted){1 - kept, kept, kept * square};
}

static struct weighted factors_of(const struct stratum *stratum,
                                  const struct stratum_estimate *estimate)
{
    if (stratum->has_older_samples || !estimate->launches)
        return (struct weighted){.linear = ratio(estimate->launches, stratum->weight)};

    struct weighted own = fit_weights(stratum, estimate->own_launches);
    double scale = estimate->launches / estimate->own_launches;
    return (struct weighted){own.plain * scale, own.linear * scale, own.square * scale};
}

/* How much one launch of a site differs from the next, relative to its mean, for each row. */
static struct pooled *pool_rows(const struct profile *profile)
{
    struct pooled *rows = allocate(table_count(&profile->rows), sizeof *rows);

    table_each (id, &profile->cells) {
        const struct cell *cell = table_value(&profile->cells, id);
        double samples = profile->strata.at[cell->stratum].samples, mean = cell->ns.plain / samples;

        if (mean > 0 && !is_superseded(profile, cell)) {
            rows[cell->row].relative_squares +=
                MAX(cell->ns_squares.plain / (mean * mean) - samples, 0);
            rows[cell->row].freedom += samples - 1;
        }
    }
    return rows;
}

/*
 * A sample that stands for g launches adds g (g - 1) times its squared deviation to the variance.
 * Returns those numbers as factors.
 */
static struct weighted variance_factors(const struct stratum *stratum, double launches)
{
    double growth = launches / stratum->weight;

    if (growth >= 1)
        return (struct weighted){0, growth * (growth - 1), growth * growth};

    double kept = ratio(launches - stratum->samples, stratum->weight - stratum->samples);
    return (struct weighted){kept * (kept - 1), kept * (1 - kept), kept * kept};
}

static void add_cell_error(struct weights *weights, const struct profile *profile, uint32_t id,
                           const struct pooled *rows)
{
    const struct cell *cell = table_value(&profile->cells, id);
    const struct stratum *stratum = &profile->strata.at[cell->stratum];
    const struct pooled *pool = rows[cell->row].freedom ? &rows[cell->row] : &rows[TOTAL_ROW];
    struct weighted factors = variance_factors(stratum, weights->strata[cell->stratum].launches);
    double scale = weighted_total(
        (struct weighted){stratum->samples, stratum->weight, stratum->weight_variance}, factors);

    if (scale <= 0 || stratum->has_older_samples) /* a live view shows no intervals */
        return;

    double mean = weighted_total(cell->ns, factors) / scale;
    double spread = MAX(weighted_total(cell->ns_squares, factors) / scale - mean * mean, 0);
    double samples =
        stratum->weight * stratum->weight / (stratum->weight_variance + stratum->weight);

    /*
     * A site with few samples borrows the row's spread, which counts for one more of its own. If
     * none was left to chance, they are its first launches, which may be unlike the rest.
     */
    double relative = ratio(pool->relative_squares, pool->freedom);
    if (!pool->freedom || (!stratum->weight_variance && samples < FEW_SAMPLES))
        relative = MAX(relative, UNKNOWN_WITHIN_SITE);

    double amount = scale * (spread + relative * mean * mean / samples);
    double freedom = samples - 1 + MIN(pool->freedom / samples, 8);
    struct variance *sums[] = {&weights->cells[id], &weights->rows[cell->row]};
    for (size_t i = 0; i < COUNT_OF(sums); i++) {
        variance_add(sums[i], amount, freedom);
        variance_add_skew(sums[i], amount, ratio(spread, mean * mean), samples);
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

        double ns = weights_apply(weights, cell->stratum, cell->ns);
        double own = ns * ratio(stratum->own_error, stratum->weight);
        double common = ns * ratio(stratum->common_error, stratum->weight);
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
    }
    stand_ins_assign(weights->strata, weights->rows, profile);
    for (size_t id = 0; id < profile->strata.count; id++)
        weights->strata[id].factors = factors_of(&profile->strata.at[id], &weights->strata[id]);

    struct pooled *rows = pool_rows(profile);
    table_each (id, &profile->cells)
        if (!is_superseded(profile, table_value(&profile->cells, id)))
            add_cell_error(weights, profile, id, rows);
    free(rows);
    add_shared_errors(weights, profile);
}

void weights_free(struct weights *weights)
{
    free(weights->strata);
    free(weights->rows);
    free(weights->cells);
}
