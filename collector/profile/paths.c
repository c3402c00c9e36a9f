#include "collector/profile/paths.h"

#include "collector/profile/census.h"

/* A site's launches from one place in a census. */
struct share {
    uint32_t stack, joined;
    double count;
};

struct shares {
    VEC_FIELDS(struct share);
};

struct picked {
    double launches, gpu_ns;
};

struct path_builder {
    const struct profile *profile;
    struct shares *shares; /* by stratum */
    struct table picked;   /* a stratum and a stack of its shares to struct picked */
    struct table pooled;   /* a stratum and a variant to the struct path that is to be divided */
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
    add_to(table_get(&builder->paths, &path,
                     offsetof(struct path, is_guessed) + sizeof path.is_guessed),
           path);
}

/* A census of an inner loop, which the agent first took for the step, covers only one layer. */
static bool is_of_step(const struct profile *profile, const struct census_key *key)
{
    const struct step_series *steps = loop_steps(&profile->processes.at[key->anchor.process].loop);

    return steps && memcmp(&steps->anchor, &key->anchor, sizeof key->anchor) == 0;
}

struct path_builder *paths_begin(const struct profile *profile)
{
    struct path_builder *builder = allocate(1, sizeof *builder);

    *builder = (struct path_builder){
        profile, allocate(profile->strata.count, sizeof *builder->shares),
        .picked.value_size = sizeof(struct picked), .pooled.value_size = sizeof(struct path),
        .paths.value_size = sizeof(struct path)};
    table_each (id, &profile->census_counts) {
        const struct census_key *key = table_key(&profile->census_counts, id);
        double count = *(const double *)table_value(&profile->census_counts, id);

        if (!is_of_step(profile, key) || profile->strata.at[key->stratum].site.graph_id ||
            !profile->stacks.at[key->stack].kept)
            continue;
        vec_push(&builder->shares[key->stratum], (struct share){key->stack, key->joined, count});
        table_intern(&builder->picked, (uint32_t[]){key->stratum, key->stack},
                     2 * sizeof(uint32_t));
    }
    return builder;
}

static struct picked *picked_at(const struct path_builder *builder, uint32_t stratum,
                                uint32_t stack)
{
    uint32_t key[] = {stratum, stack}, id = table_find(&builder->picked, key, sizeof key);

    return id == NO_ID ? NULL : table_value(&builder->picked, id);
}

void paths_add(struct path_builder *builder, uint32_t stratum, struct path path)
{
    const struct profile *profile = builder->profile;
    const struct looped *launches = &profile->strata.at[stratum].looped_launches;
    bool is_timeline = profile->processes.at[path.process].flags & PROCESS_TIMELINE;
    struct picked *picked = picked_at(builder, stratum, path.stack);
    uint32_t key[] = {stratum, path.variant};

    path.loop_gpu_ns = launches->all > 0 ? path.gpu_ns * launches->in_loop / launches->all : 0;
    if (picked && !is_timeline)
        *picked = (struct picked){picked->launches + path.launches, picked->gpu_ns + path.gpu_ns};
    if (builder->shares[stratum].count && (picked || !path.stack)) {
        add_to(table_get(&builder->pooled, key, sizeof key), path);
        return;
    }
    path.is_guessed = is_timeline && !path.graph_id;
    add_path(builder, path);
}

/* Two places may share a site and yet differ in their kernels' durations, which their picks show.
 */
static double time_of(const struct path_builder *builder, uint32_t stratum,
                      const struct share *share, const struct path *pool)
{
    const struct picked *picked = picked_at(builder, stratum, share->stack);

    return share->count * (picked->launches > 0 ? picked->gpu_ns / picked->launches
                                                : pool->gpu_ns / MAX(pool->launches, 1));
}

static void divide(struct path_builder *builder, uint32_t stratum, const struct path *pool)
{
    const struct shares *shares = &builder->shares[stratum];
    double count = 0, ns = 0;

    vec_each (share, shares) {
        count += share->count;
        ns += time_of(builder, stratum, share, pool);
    }
    vec_each (share, shares) {
        double part = ns > 0 ? time_of(builder, stratum, share, pool) / ns : 0;
        struct path path = *pool;

        path.stack = share->joined;
        path.samples = share == shares->at ? pool->samples : 0;
        path.launches *= share->count / count;
        path.gpu_ns *= part;
        path.loop_gpu_ns *= part;
        add_path(builder, path);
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
        divide(builder, *(const uint32_t *)table_key(&builder->pooled, id),
               table_value(&builder->pooled, id));
    table_each (id, &builder->paths)
        vec_push(&paths, *(const struct path *)table_value(&builder->paths, id));
    vec_sort(&paths, compare_paths);
    for (size_t i = 0; i < builder->profile->strata.count; i++)
        vec_free(&builder->shares[i]);
    free(builder->shares);
    table_free(&builder->picked);
    table_free(&builder->pooled);
    table_free(&builder->paths);
    free(builder);
    return paths;
}
