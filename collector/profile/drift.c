#include "collector/profile/drift.h"

#include <math.h>

#define LEAST_DOUBT 0.01    /* the relative variance between sites to assume if none has drifted */
#define EVENTS_BLUR_NS 10e3 /* a time from CUDA events alone shows no smaller drift */

struct kin_key {
    uint32_t process, name, shape;
};

struct shape {
    struct tally tally;
    bool has_untraced_sample;
};

/* Of one kernel. A site's drift is the mean of its untraced samples over its expected duration. */
struct drift {
    struct tally tally;
    double share, share_squares, sum, squares; /* of the sites with such samples */
    double extended_ns, extended_squares;      /* what the others are expected to have taken */
};

struct work {
    const struct profile *profile;
    struct stratum_estimate *strata;
    struct table shapes;  /* struct kin_key to struct shape */
    struct table kernels; /* struct kin_key without a shape to struct drift */
};

static struct shape *shape_of(struct work *work, const struct site_fields *site)
{
    struct kin_key key = {site->process, site->name, site->shape};

    return table_get(&work->shapes, &key, sizeof key);
}

static struct drift *kernel_of(struct work *work, const struct site_fields *site)
{
    struct kin_key key = {site->process, site->name, 0};

    return table_get(&work->kernels, &key, sizeof key);
}

/* For one launch, from the tally of the site, or else of its shape or its kernel; or 0. */
static double expected_ns(struct work *work, size_t id)
{
    const struct site_fields *site = &work->profile->strata.at[id].site;
    struct tally tally = work->strata[id].tallied;

    if (site->graph_id)
        return 0;
    if (!tally.launches)
        tally = shape_of(work, site)->tally;
    if (!tally.launches)
        tally = kernel_of(work, site)->tally;
    return ratio(tally.ns, tally.launches);
}

static double untallied(const struct stratum_estimate *estimate)
{
    return estimate->own_launches - estimate->tallied.launches;
}

static void add_tally(struct tally *sum, struct tally part)
{
    sum->launches += part.launches;
    sum->ns += part.ns;
}

static void gather(struct work *work, size_t id)
{
    const struct stratum *stratum = &work->profile->strata.at[id];
    struct shape *shape = shape_of(work, &stratum->site);

    shape->has_untraced_sample |= stratum->unfiltered.untraced.count > 0;
    add_tally(&shape->tally, work->strata[id].tallied);
    add_tally(&kernel_of(work, &stratum->site)->tally, work->strata[id].tallied);
}

static void observe(struct work *work, size_t id)
{
    const struct stratum *stratum = &work->profile->strata.at[id];
    const struct sample_set *samples = &stratum->unfiltered.untraced;
    double expected = expected_ns(work, id);

    if (!samples->count || !expected)
        return;

    struct drift *drift = kernel_of(work, &stratum->site);
    double share = expected * stand_in_share(samples, untallied(&work->strata[id]));
    double ns = stratum->unfiltered.untraced_ns.linear / samples->weight;
    bool is_blurred = stratum->common_error && fabs(ns - expected) < EVENTS_BLUR_NS;
    double own = is_blurred ? 1 : ns / expected;
    drift->share += share;
    drift->share_squares += share * share;
    drift->sum += share * own;
    drift->squares += share * own * own;
}

static void extend(struct work *work, size_t id)
{
    const struct stratum *stratum = &work->profile->strata.at[id];
    struct stratum_estimate *estimate = &work->strata[id];
    struct drift *drift = kernel_of(work, &stratum->site);
    const struct shape *shape = shape_of(work, &stratum->site);
    double ns = expected_ns(work, id) * untallied(estimate);

    if (stratum->unfiltered.untraced.count || !drift->share_squares || ns <= 0)
        return;
    /* Its own samples say more than other sites' tallies, and so do recent ones of its shape. */
    if ((stratum->samples.count && !estimate->tallied.launches) ||
        (!shape->tally.launches && shape->has_untraced_sample))
        return;
    estimate->tallied = (struct tally){estimate->own_launches,
                                       estimate->tallied.ns + ns * drift->sum / drift->share};
    drift->extended_ns += ns;
    drift->extended_squares += ns * ns;
}

static void add_error(const struct work *work, struct variance *rows, uint32_t id)
{
    const struct kin_key *key = table_key(&work->kernels, id);
    const struct drift *drift = table_value(&work->kernels, id);
    struct row_key row_key = row_key_of(work->profile, key->name, key->process);
    uint32_t row = table_find(&work->profile->rows, &row_key, sizeof row_key);

    if (!drift->extended_ns || row == NO_ID)
        return;

    double mean = drift->sum / drift->share;
    double sites = drift->share * drift->share / drift->share_squares;
    double seen = MAX(drift->squares / drift->share - mean * mean, 0);
    /* A site may or may not have changed with the others. That doubt counts for one site. */
    double between = seen + (LEAST_DOUBT + pow(mean - 1, 2)) / sites;
    double amount = between * (drift->extended_squares + pow(drift->extended_ns, 2) / sites);

    struct variance *sums[] = {&rows[TOTAL_ROW], &rows[row]};
    for (size_t i = 0; i < COUNT_OF(sums); i++) {
        variance_add(sums[i], amount, 4 * sites);
        variance_add_skew(sums[i], amount, ratio(seen, mean * mean), sites);
    }
}

void drift_extend_tallies(struct stratum_estimate *strata, struct variance *rows,
                          const struct profile *profile)
{
    struct work work = {profile,
                        strata,
                        {.value_size = sizeof(struct shape)},
                        {.value_size = sizeof(struct drift)}};

    for (size_t id = 0; id < profile->strata.count; id++)
        gather(&work, id);
    for (size_t id = 0; id < profile->strata.count; id++)
        observe(&work, id);
    for (size_t id = 0; id < profile->strata.count; id++)
        extend(&work, id);
    table_each (id, &work.kernels)
        add_error(&work, rows, id);
    table_free(&work.shapes);
    table_free(&work.kernels);
}
