#include "collector/profile/paths.h"

#include "collector/profile/census.h"

enum {
    FIRST_PICKS = 2 /* of a new site, which the agent favours */
};

/* A site's launches from one place in a census. */
struct share {
    uint32_t stratum, stack, joined;
    struct census_sums sums;
};

/* All the shares of one kernel in one process. */
struct shares {
    VEC_FIELDS(struct share);
};

struct amount {
    double launches, ns;
};

/* What a site has in the census, and how much of its estimate is from picks in and out of that. */
struct coverage {
    double census_launches;
    struct amount inside, outside;
    uint64_t streams; /* of the picks inside, each as a bit */
    double picks_inside;
};

struct path_builder {
    const struct profile *profile;
    const struct weights *weights;
    struct coverage *coverage; /* by stratum */
    struct table shares;       /* a process and a kernel's name to struct shares */
    struct table picked;       /* a stratum and a stack of its shares to struct amount */
    struct table
        pooled; /* a process, a name, a device and a stream to the struct path to be divided */
    struct table paths;
};

static void add_to(struct path *sum, struct path path)
{
    path.samples += sum->samples;
    path.launches += sum->launches;
    path.gpu_ns += sum->gpu_ns;
    path.loop_gpu_ns += sum->loop_gpu_ns;
    *sum = path;
}

static void add_path(struct path_builder *builder, struct path path)
{
    add_to(table_get(&builder->paths, &path, offsetof(struct path, samples)), path);
}

static void add_amount(struct amount *sum, double launches, double ns)
{
    *sum = (struct amount){sum->launches + launches, sum->ns + ns};
}

/* A census of an inner loop, which the agent first took for the step, covers only one layer. */
static bool is_of_step(const struct profile *profile, const struct census_key *key)
{
    const struct step_series *steps = loop_steps(&profile->processes.at[key->anchor.process].loop);

    return steps && memcmp(&steps->anchor, &key->anchor, sizeof key->anchor) == 0;
}

static struct amount *picked_at(const struct path_builder *builder, uint32_t stratum,
                                uint32_t stack)
{
    uint32_t key[] = {stratum, stack}, id = table_find(&builder->picked, key, sizeof key);

    return id == NO_ID ? NULL : table_value(&builder->picked, id);
}

struct path_builder *paths_begin(const struct profile *profile, const struct weights *weights)
{
    struct path_builder *builder = allocate(1, sizeof *builder);

    *builder = (struct path_builder){profile,
                                     weights,
                                     allocate(profile->strata.count, sizeof *builder->coverage),
                                     .shares.value_size = sizeof(struct shares),
                                     .picked.value_size = sizeof(struct amount),
                                     .pooled.value_size = sizeof(struct path),
                                     .paths.value_size = sizeof(struct path)};
    table_each (id, &profile->census_counts) {
        const struct census_key *key = table_key(&profile->census_counts, id);
        const struct census_sums *sums = table_value(&profile->census_counts, id);
        const struct site_fields *site = &profile->strata.at[key->stratum].site;

        if (!is_of_step(profile, key) || site->graph_id)
            continue;
        builder->coverage[key->stratum].census_launches += sums->launches;
        if (!profile->stacks.at[key->stack].kept)
            continue;

        struct shares *shares = table_get(&builder->shares, site, 2 * sizeof(uint32_t));
        vec_push(shares, (struct share){key->stratum, key->stack, key->joined, *sums});
        table_intern(&builder->picked, (uint32_t[]){key->stratum, key->stack},
                     2 * sizeof(uint32_t));
    }
    table_each (id, &profile->leaves) {
        const struct leaf_key *key = table_key(&profile->leaves, id);

        if (picked_at(builder, key->stratum, key->stack))
            builder->coverage[key->stratum].picks_inside +=
                ((const struct leaf *)table_value(&profile->leaves, id))->count.plain;
    }
    return builder;
}

static double share_in_loop(const struct profile *profile, uint32_t stratum)
{
    const struct looped *launches = &profile->strata.at[stratum].looped_launches;

    return launches->all > 0 ? launches->in_loop / launches->all : 0;
}

static uint64_t stream_bit(const struct profile *profile, const struct path *path)
{
    const struct variant_fields *variant = &profile->variants.at[path->variant].fields;

    return UINT64_C(1) << (variant->stream + 7 * variant->device) % 64;
}

/*
 * A timeline has every launch, but reuses the first stack that it took at a site. If the stacks of
 * the census have fewer launches than the steps must have made, the others are from a warm-up.
 */
static bool has_stale_stacks(const struct profile *profile, const struct coverage *coverage,
                             uint32_t process)
{
    const struct step_series *steps = loop_steps(&profile->processes.at[process].loop);

    return steps && coverage->picks_inside < coverage->census_launches * steps->count;
}

/* Whether a site's launches that have no stack of their own can take those of the census. */
static bool is_in_census(const struct path_builder *builder, uint32_t stratum)
{
    return builder->coverage[stratum].census_launches && !builder->profile->filter->range.is_set;
}

static void add_leaf(struct path_builder *builder, uint32_t stratum, struct path path)
{
    const struct profile *profile = builder->profile;
    struct coverage *coverage = &builder->coverage[stratum];
    struct amount *picked = picked_at(builder, stratum, path.stack);
    const struct variant_fields *variant = &profile->variants.at[path.variant].fields;
    uint32_t key[] = {path.process, profile->strata.at[stratum].site.name, variant->device,
                      variant->stream};
    bool is_guessed = profile->processes.at[path.process].flags & PROCESS_TIMELINE &&
                      !is_imported(profile, path.process) && !path.graph_id;
    bool lacks_stack =
        !path.stack || (is_guessed && has_stale_stacks(profile, coverage, path.process));
    bool is_inside =
        variant->name == key[1] && (picked || (lacks_stack && is_in_census(builder, stratum)));

    path.loop_gpu_ns = path.gpu_ns * share_in_loop(profile, stratum);
    add_amount(is_inside ? &coverage->inside : &coverage->outside, path.launches, path.gpu_ns);
    if (picked)
        add_amount(picked, path.launches, path.gpu_ns);
    if (is_inside) {
        coverage->streams |= stream_bit(profile, &path);
        add_to(table_get(&builder->pooled, key, sizeof key), path);
        return;
    }
    path.is_guessed = is_guessed;
    add_path(builder, path);
}

/*
 * A site's first launches are all but sure to be picked, and are often of a warm-up from another
 * line. They lend their times to the site's later launches, but not a stack that the census lacks.
 */
void paths_add(struct path_builder *builder, uint32_t stratum, struct path path,
               struct weighted picks)
{
    double own_part = ratio(picks.linear + CHANCE_DEVIATIONS * sqrt(picks.square), path.launches);

    if (path.samples && path.samples <= FIRST_PICKS && own_part < 1 &&
        is_in_census(builder, stratum) && !picked_at(builder, stratum, path.stack)) {
        struct path later = path;

        path.launches *= own_part;
        path.gpu_ns *= own_part;
        later.launches -= path.launches;
        later.gpu_ns -= path.gpu_ns;
        later.stack = 0;
        later.samples = 0;
        add_leaf(builder, stratum, later);
    }
    add_leaf(builder, stratum, path);
}

/* The best that is known: from a visit, from picks at that place or site, or from the kernel's. */
static double mean_ns_of(const struct path_builder *builder, const struct share *share,
                         const struct path *pool)
{
    const struct amount known[] = {
        {share->sums.timed_launches, share->sums.ns},
        *picked_at(builder, share->stratum, share->stack),
        builder->coverage[share->stratum].inside,
        {builder->profile->strata.at[share->stratum].tally.launches,
         builder->profile->strata.at[share->stratum].tally.ns},
        {pool->launches, pool->gpu_ns},
    };

    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (known[i].launches > 0)
            return known[i].ns / known[i].launches;
    return 0;
}

/*
 * A site that was never timed has its launches under others of its kernel, and gets them back here.
 */
static struct amount claim_of(const struct path_builder *builder, const struct share *share,
                              const struct path *pool)
{
    const struct coverage *coverage = &builder->coverage[share->stratum];
    double launches = builder->weights->strata[share->stratum].own_launches * share->sums.launches /
                      coverage->census_launches;

    if (coverage->streams & stream_bit(builder->profile, pool))
        launches *= ratio(coverage->inside.launches,
                          coverage->inside.launches + coverage->outside.launches);
    else if (builder->profile->strata.at[share->stratum].samples.count)
        launches = 0;
    return (struct amount){launches, launches * mean_ns_of(builder, share, pool)};
}

static void divide(struct path_builder *builder, const struct shares *shares,
                   const struct path *pool)
{
    struct amount all = {0};
    uint64_t samples = pool->samples;

    vec_each (share, shares) {
        struct amount claim = claim_of(builder, share, pool);
        add_amount(&all, claim.launches, claim.ns);
    }
    if (!(all.ns > 0)) {
        add_path(builder, *pool);
        return;
    }
    vec_each (share, shares) {
        struct amount claim = claim_of(builder, share, pool);
        struct path path = *pool;

        if (!claim.launches)
            continue;
        path.stack = share->joined;
        path.samples = samples;
        path.launches *= claim.launches / all.launches;
        path.gpu_ns *= claim.ns / all.ns;
        path.loop_gpu_ns = path.gpu_ns * share_in_loop(builder->profile, share->stratum);
        add_path(builder, path);
        samples = 0;
    }
}

static int compare_paths(const void *left, const void *right)
{
    const struct path *a = left, *b = right;
    return ORDER(b->gpu_ns, a->gpu_ns);
}

struct paths paths_finish(struct path_builder *builder)
{
    struct paths paths = {0};

    table_each (id, &builder->pooled)
        divide(builder,
               table_get(&builder->shares, table_key(&builder->pooled, id), 2 * sizeof(uint32_t)),
               table_value(&builder->pooled, id));
    table_each (id, &builder->paths)
        vec_push(&paths, *(const struct path *)table_value(&builder->paths, id));
    vec_sort(&paths, compare_paths);
    table_each (id, &builder->shares)
        vec_free((struct shares *)table_value(&builder->shares, id));
    free(builder->coverage);
    table_free(&builder->shares);
    table_free(&builder->picked);
    table_free(&builder->pooled);
    table_free(&builder->paths);
    free(builder);
    return paths;
}
