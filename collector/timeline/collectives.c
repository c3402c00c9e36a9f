#include "collector/timeline/collectives.h"

#include <math.h>

#include "collector/profile/breakdown.h"
#include "collector/profile/collective.h"

#define LEAST_SAMPLES_PER_RANK 2

struct sums {
    uint32_t ranks;
    double calls, ns, samples;
    double met_calls, transfer_ns; /* of the kernels whose meetings a timeline has whole */
};

static void add_paths(struct table *all, const struct estimate *estimate)
{
    const struct profile *profile = estimate->profile;
    struct table seen = {.value_size = sizeof(bool)};

    vec_each (path, &estimate->paths) {
        if (!is_nccl(profile, path->variant))
            continue;

        struct collective collective = collective_of(profile, path->variant, path->stack);
        uint32_t key[] = {table_intern(all, &collective, sizeof collective), path->process};
        struct sums *sums = table_value(all, key[0]);
        bool *is_seen = table_get(&seen, key, sizeof key);

        sums->ranks += !*is_seen;
        *is_seen = true;
        sums->calls += path->launches;
        sums->ns += path->gpu_ns;
        sums->samples += (double)path->samples;
    }
    table_free(&seen);
}

static void add_meetings(struct table *all, const struct profile *profile)
{
    vec_each (run, &profile->jobs.runs) {
        uint32_t id = table_find(all, &run->collective, sizeof run->collective);

        if (id == NO_ID || run->transfer_ns < 0 ||
            !filter_share_of(profile->filter, (uint64_t)MAX(run->span.start, 0), 0))
            continue;

        struct sums *sums = table_value(all, id);
        sums->met_calls++;
        sums->transfer_ns += (double)run->transfer_ns;
    }
}

/*
 * Samples do not say which kernels met. But in each meeting one rank of N came last and waited for
 * nobody, so the shortest Nth of all durations is transfer alone. That needs them to be of one
 * size.
 */
static double transfer_of(const struct profile *profile, const struct collective *collective,
                          const struct sums *sums)
{
    uint32_t id = table_find(&profile->collective_times, collective, sizeof *collective);
    double mean_ns = sums->ns / sums->calls;

    if (sums->met_calls > 0)
        return MIN(sums->transfer_ns / sums->met_calls, mean_ns);
    if (collective->members == 1)
        return mean_ns;
    if (!collective->bytes || sums->ranks < 2 || id == NO_ID ||
        sums->samples < LEAST_SAMPLES_PER_RANK * sums->ranks)
        return NAN;
    return MIN(
        (double)histogram_quantile(table_value(&profile->collective_times, id), 0.5 / sums->ranks),
        mean_ns);
}

static int compare_rows(const void *left, const void *right)
{
    const struct collective_row *a = left, *b = right;

    return ORDER(b->calls * b->ns, a->calls * a->ns)
               ?: memcmp(&a->collective, &b->collective, sizeof a->collective);
}

void collectives_compute(struct collectives *collectives, const struct estimate *estimate)
{
    struct table all = {.value_size = sizeof(struct sums)};

    *collectives = (struct collectives){.indexes.value_size = sizeof(uint32_t)};
    add_paths(&all, estimate);
    add_meetings(&all, estimate->profile);
    table_each (id, &all) {
        const struct collective *collective = table_key(&all, id);
        const struct sums *sums = table_value(&all, id);

        if (sums->calls > 0)
            vec_push(collectives, (struct collective_row){
                                      *collective, sums->ranks, sums->calls, sums->ns / sums->calls,
                                      transfer_of(estimate->profile, collective, sums)});
    }
    vec_sort(collectives, compare_rows);
    vec_each (row, collectives)
        *(uint32_t *)table_get(&collectives->indexes, &row->collective, sizeof row->collective) =
            (uint32_t)(row - collectives->at);
    table_free(&all);
}

void collectives_free(struct collectives *collectives)
{
    vec_free(collectives);
    table_free(&collectives->indexes);
}

const struct collective_row *collectives_find(const struct collectives *collectives,
                                              const struct profile *profile,
                                              const struct path *path)
{
    if (!is_nccl(profile, path->variant))
        return NULL;

    struct collective collective = collective_of(profile, path->variant, path->stack);
    uint32_t id = table_find(&collectives->indexes, &collective, sizeof collective);
    return id == NO_ID
               ? NULL
               : &collectives->at[*(const uint32_t *)table_value(&collectives->indexes, id)];
}

double algorithm_bandwidth(const struct collective_row *row)
{
    double ns = isnan(row->transfer_ns) ? row->ns : row->transfer_ns;

    return row->collective.bytes && ns > 0 ? 1e9 * (double)row->collective.bytes / ns : NAN;
}

double bus_bandwidth(const struct profile *profile, const struct collective_row *row)
{
    const char *kind = profile_text(profile, row->collective.kind);
    double members = row->collective.members ?: row->ranks;
    double of_others = members > 1 ? (members - 1) / members : NAN;

    if (strcmp(kind, "AllReduce") == 0)
        return algorithm_bandwidth(row) * 2 * of_others;
    if (strcmp(kind, "AllGather") == 0 || strcmp(kind, "ReduceScatter") == 0 ||
        strcmp(kind, "AllToAll") == 0)
        return algorithm_bandwidth(row) * of_others;
    return algorithm_bandwidth(row);
}
