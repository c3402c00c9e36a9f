#include "collector/advice/excess.h"

#include "collector/profile/source.h"
#include "collector/profile/variance.h"

#define MOSTLY 0.6
#define UNLIKE_STEPS 1.7

const char *const excess_names[EXCESS_CAUSES] = {"host", "kernel", "gpu", "work", "copies"};

/* A kernel's or a line's share of the time. Arrays are indexed by whether it is the late rank's. */
struct item {
    double share[2], launches[2];
    struct culprit culprit;
    double culprit_share;
};

/*
 * What turns a process's nanoseconds into a share; 0 for one that takes no part in the comparison.
 */
struct sides {
    const struct profile *profile;
    uint32_t late;
    double *scales;
};

static double excess_of(const struct item *item)
{
    return item->share[true] - item->share[false];
}

static void add(struct item *item, const struct sides *sides, const struct path *path)
{
    bool is_own = path->process == sides->late;
    double share = sides->scales[path->process] * path->gpu_ns;

    item->share[is_own] += share;
    item->launches[is_own] += sides->scales[path->process] * path->launches;
    if (is_own && share > item->culprit_share) {
        item->culprit = (struct culprit){path->stack, path->variant};
        item->culprit_share = share;
    }
}

/* Frees the table. */
static struct item largest_excess(struct table *items)
{
    struct item largest = {.culprit.variant = NO_ID};

    table_each (id, items)
        if (excess_of(table_value(items, id)) > excess_of(&largest))
            largest = *(const struct item *)table_value(items, id);
    table_free(items);
    return largest;
}

static struct excess in_kernels(const struct sides *sides, const struct estimate *estimate,
                                const bool *is_of_loop, double compute_excess)
{
    struct table kernels = {.value_size = sizeof(struct item)};
    struct item all = {0};

    vec_each (each, &estimate->paths) {
        const uint32_t *name = &sides->profile->variants.at[each->variant].fields.name;
        double part = is_of_loop[each->process] ? ratio(each->loop_gpu_ns, each->gpu_ns) : 1;
        struct path path = *each;

        if (!sides->scales[path.process] || is_nccl(sides->profile, path.variant))
            continue;
        path.gpu_ns *= part;
        path.launches *= part;
        add(table_get(&kernels, name, sizeof *name), sides, &path);
        add(&all, sides, &path);
    }

    struct item top = largest_excess(&kernels);
    double rest_slower =
        ratio(excess_of(&all) - excess_of(&top), all.share[false] - top.share[false]);
    bool is_one = excess_of(&top) >= MOSTLY * excess_of(&all) &&
                  2 * rest_slower * top.share[false] < excess_of(&top);
    const struct item *item = is_one ? &top : &all;
    struct excess excess = {is_one ? EXCESS_KERNEL : EXCESS_GPU,
                            is_one ? top.culprit : (struct culprit){0, NO_ID},
                            excess_of(&all),
                            excess_of(&top),
                            ratio(item->share[true], item->share[false]),
                            ratio(item->launches[true], item->launches[false]),
                            false};

    if (excess_of(&all) < compute_excess / 2)
        return (struct excess){EXCESS_COPIES, {0, NO_ID}, .share = compute_excess};
    if (!is_one && excess.launches_ratio - 1 > MOSTLY * (excess.ratio - 1))
        excess.cause = EXCESS_WORK;
    return excess;
}

static void add_line(struct table *lines, const struct sides *sides, const struct path *path)
{
    struct symbol source = source_or_range(sides->profile, path->stack);
    uint32_t key[] = {source.file, source.line};

    if (sides->scales[path->process])
        add(table_get(lines, key, sizeof key), sides, path);
}

static void add_gaps(struct table *lines, const struct sides *sides, uint32_t process,
                     const struct blame *gaps)
{
    table_each (id, &gaps->culprits)
        add_line(lines, sides,
                 &(struct path){
                     process, 0, ((const struct culprit *)table_key(&gaps->culprits, id))->stack,
                     NO_ID, .gpu_ns = *(const double *)table_value(&gaps->culprits, id)});
}

static struct excess on_host(const struct sides *sides, const struct concurrencies *gpus,
                             const struct ranks *ranks, double idle_excess)
{
    struct table lines = {.value_size = sizeof(struct item)};
    bool has_samples = false;

    vec_each (rank, ranks)
        has_samples |= rank->use->process == sides->late && rank->use->idle_samples > 0;
    for (size_t i = 0; i < ranks->count && has_samples; i++)
        vec_each (path, &ranks->at[i].use->idle_paths)
            if (!path->is_for_peers)
                add_line(&lines, sides, path);
    for (size_t i = 0; i < gpus->count && !has_samples; i++) {
        add_gaps(&lines, sides, gpus->at[i].process, &gpus->at[i].input_gaps);
        add_gaps(&lines, sides, gpus->at[i].process, &gpus->at[i].other_host_gaps);
    }

    struct item top = largest_excess(&lines);
    return (struct excess){EXCESS_HOST, top.culprit, idle_excess, MIN(excess_of(&top), idle_excess),
                           .is_before_call = !has_samples};
}

/*
 * In a short trace, ranks' steps differ, since they begin apart. Far apart, they are other loops.
 */
static double relative_step(const struct ranks *ranks, const struct rank *rank)
{
    double relative = rank->use->steps ? ratio(mean_step_ns(rank->use), ranks->step_ns) : 0;

    return relative > 1 / UNLIKE_STEPS && relative < UNLIKE_STEPS ? relative : 1;
}

struct excess excess_find(const struct estimate *estimate, const struct concurrencies *gpus,
                          const struct ranks *ranks, const struct lateness *lateness)
{
    size_t processes = estimate->profile->processes.count;
    struct sides sides = {estimate->profile, ranks->at[lateness->late.at[0]].use->process,
                          allocate(processes, sizeof(double))};
    bool *is_of_loop = allocate(processes, sizeof *is_of_loop);
    double others = (double)(ranks->count - lateness->late.count), more[RANK_PARTS] = {0};

    for (size_t i = 0; i < ranks->count; i++) {
        const struct utilization *use = ranks->at[i].use;
        double weight = use->process == sides.late ? 1 : is_late(lateness, i) ? 0 : 1 / others;

        weight *= relative_step(ranks, &ranks->at[i]);
        sides.scales[use->process] = weight / use->observed_ns;
        is_of_loop[use->process] = use->is_of_loop;
        for (int part = 0; part < RANK_PARTS; part++)
            more[part] +=
                (use->process == sides.late ? weight : -weight) * ranks->at[i].parts[part];
    }

    struct excess excess = more[RANK_COMPUTE] > more[RANK_IDLE]
                               ? in_kernels(&sides, estimate, is_of_loop, more[RANK_COMPUTE])
                               : on_host(&sides, gpus, ranks, more[RANK_IDLE]);
    free(sides.scales);
    free(is_of_loop);
    return excess;
}
