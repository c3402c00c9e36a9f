#include "collector/profile/weights.h"

#include <math.h>

#define Z_95 1.96

/* Relative variances to assume where the samples can say nothing. */
#define UNKNOWN_WITHIN_SITE 0.25
#define UNKNOWN_WITHIN_SHAPE 0.25
#define UNKNOWN_WITHIN_NAME 1.0

/* Sites of one kernel, or of one kernel and shape. The timed ones stand in for the others. */
struct family {
    double untimed, untimed_squares;
    double share, share_squares, ns, ns_squares; /* of the timed sites, by their shares */
};

struct pooled {
    double relative_squares, freedom;
};

static double ratio(double numerator, double denominator)
{
    return denominator > 0 ? numerator / denominator : 0;
}

static void variance_add(struct variance *variance, double amount, double freedom)
{
    variance->sum += amount;
    variance->squares_per_freedom += amount * amount / MAX(freedom, 1);
}

double margin_of(struct variance variance)
{
    /* Welch and Satterthwaite's degrees of freedom, inverted, then a fit to Student's t. */
    double few = MIN(ratio(variance.squares_per_freedom, variance.sum * variance.sum), 1);

    return (Z_95 + 2.37 * few + 2.8 * few * few + 3 * few * few * few) * sqrt(variance.sum);
}

/* The agent's totals are running ones, so they make up for any message with counts that was lost.
 */
static struct stratum_estimate count_launches(const struct stratum *stratum,
                                              const struct process_counts *counts)
{
    bool is_graph = stratum->site.graph_id;
    double launches =
        stratum->launches * ratio(counts->launches[is_graph], counts->attributed[is_graph]);

    if (!stratum->samples)
        return (struct stratum_estimate){.untimed = launches};
    return (struct stratum_estimate){.launches = MAX(launches, stratum->fresh_samples)};
}

static struct family *family_of(struct table *families, const struct stratum *stratum,
                                bool by_shape)
{
    uint32_t key[] = {stratum->site.process, stratum->site.name,
                      by_shape ? stratum->site.shape : 0};
    return table_get(families, key, sizeof key);
}

/* Sites that were never timed are most like those that barely were. */
static double share_as_stand_in(const struct stratum *stratum, double launches)
{
    return launches / (stratum->samples * stratum->samples * stratum->samples);
}

static void add_stand_in_error(struct weights *weights, const struct profile *profile,
                               const uint32_t key[], const struct family *family, bool by_shape)
{
    struct row_key row_key = {key[1], profile->by_process ? key[0] : 0};
    uint32_t row = table_find(&profile->rows, &row_key, sizeof row_key);
    double mean = family->ns / family->share;
    double sites = family->share * family->share / family->share_squares;
    double seen = MAX(family->ns_squares / family->share - mean * mean, 0) * sites;
    double assumed = mean * mean * (by_shape ? UNKNOWN_WITHIN_SHAPE : UNKNOWN_WITHIN_NAME);
    /* The assumption counts for one site, and fades as real ones come in. */
    double between = (seen + assumed / sites) / sites;
    double amount = between * (family->untimed_squares + family->untimed * family->untimed / sites);

    if (row != NO_ID)
        variance_add(&weights->rows[row], amount, 4 * sites);
    variance_add(&weights->rows[TOTAL_ROW], amount, 4 * sites);
}

/* Gives the launches of untimed eager sites to timed ones of the same family. */
static void stand_in(struct weights *weights, const struct profile *profile, bool by_shape)
{
    struct table families = {.value_size = sizeof(struct family)};

    for (size_t id = 0; id < profile->strata.count; id++) {
        const struct stratum *stratum = &profile->strata.at[id];
        const struct stratum_estimate *estimate = &weights->strata[id];
        if (stratum->site.graph_id)
            continue;

        struct family *family = family_of(&families, stratum, by_shape);
        family->untimed += estimate->untimed;
        family->untimed_squares += estimate->untimed * estimate->untimed;
        if (stratum->samples) {
            const struct cell *total = table_value(&profile->cells, stratum->total_cell);
            double share = share_as_stand_in(stratum, estimate->launches);
            double mean = total->weighted_ns / stratum->weight;
            family->share += share;
            family->share_squares += share * share;
            family->ns += share * mean;
            family->ns_squares += share * mean * mean;
        }
    }
    for (size_t id = 0; id < profile->strata.count; id++) {
        const struct stratum *stratum = &profile->strata.at[id];
        struct stratum_estimate *estimate = &weights->strata[id];
        const struct family *family = family_of(&families, stratum, by_shape);
        if (stratum->site.graph_id || !family->share)
            continue;
        if (stratum->samples)
            estimate->launches +=
                family->untimed * share_as_stand_in(stratum, estimate->launches) / family->share;
        estimate->untimed = 0;
    }
    table_each (id, &families) {
        const struct family *family = table_value(&families, id);
        if (family->share_squares > 0 && family->untimed > 0)
            add_stand_in_error(weights, profile, table_key(&families, id), family, by_shape);
    }
    table_free(&families);
}

static double squared_deviations(const struct cell *cell, const struct stratum *stratum)
{
    return MAX(cell->ns_squares - cell->ns * cell->ns / stratum->samples, 0);
}

/* How much one launch of a site differs from the next, relative to its mean, for each row. */
static struct pooled *pool_rows(const struct profile *profile)
{
    struct pooled *rows = allocate(table_count(&profile->rows), sizeof *rows);

    table_each (id, &profile->cells) {
        const struct cell *cell = table_value(&profile->cells, id);
        const struct stratum *stratum = &profile->strata.at[cell->stratum];
        double mean = cell->ns / stratum->samples;
        if (mean > 0 && !is_superseded(profile, cell)) {
            rows[cell->row].relative_squares += squared_deviations(cell, stratum) / (mean * mean);
            rows[cell->row].freedom += stratum->samples - 1;
        }
    }
    return rows;
}

static void add_cell_error(struct weights *weights, const struct profile *profile, uint32_t id,
                           const struct pooled *rows)
{
    const struct cell *cell = table_value(&profile->cells, id);
    const struct stratum *stratum = &profile->strata.at[cell->stratum];
    const struct stratum_estimate *estimate = &weights->strata[cell->stratum];
    const struct pooled *pool = rows[cell->row].freedom ? &rows[cell->row] : &rows[TOTAL_ROW];
    double mean = cell->weighted_ns / stratum->weight, samples = stratum->samples;

    /* A site with few samples borrows the row's spread, which counts for one more of its own. */
    double relative = pool->freedom ? pool->relative_squares / pool->freedom : UNKNOWN_WITHIN_SITE;
    double spread = (squared_deviations(cell, stratum) + relative * mean * mean) / samples;
    double effective_samples = stratum->weight * stratum->weight / stratum->weight_squares;
    double untimed = MAX(estimate->launches - samples, 0);
    double amount = estimate->launches * untimed * spread / effective_samples;
    double freedom = samples - 1 + MIN(pool->freedom / samples, 8);

    variance_add(&weights->cells[id], amount, freedom);
    variance_add(&weights->rows[cell->row], amount, freedom);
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

        double ns = weights->strata[cell->stratum].factor * cell->weighted_ns;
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
    stand_in(weights, profile, true);
    stand_in(weights, profile, false);
    for (size_t id = 0; id < profile->strata.count; id++)
        weights->strata[id].factor =
            ratio(weights->strata[id].launches, profile->strata.at[id].weight);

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
