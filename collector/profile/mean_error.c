#include "collector/profile/mean_error.h"

#include <math.h>

#include "collector/profile/variance.h"

/* Each is indexed by whether the kernels are NCCL's. */
struct sums {
    double ns[2], variance[2];
};

/* A guess at the relative variance counts as one more sample, so that a single one has an error. */
static void add_cell(struct sums *sums, const struct stratum *stratum, const struct cell *cell,
                     bool is_nccl)
{
    static const double guesses[] = {0.1 * 0.1, 1};
    double samples = stratum->samples.count, mean_ns = cell->ns.plain / samples;
    double squares = MAX(cell->ns_squares.plain - samples * mean_ns * mean_ns, 0);
    double variance =
        (squares + guesses[is_nccl] * mean_ns * mean_ns / samples) / MAX(samples - 1, 1);
    double ns = stratum->launches * mean_ns;

    sums->ns[is_nccl] += ns;
    sums->variance[is_nccl] += stratum->launches * stratum->launches * variance / samples +
                               pow(ns * ratio(stratum->own_error, stratum->samples.weight), 2);
}

struct mean_errors *mean_errors_compute(const struct profile *profile)
{
    struct mean_errors *errors = allocate(profile->processes.count, sizeof *errors);
    struct sums *sums = allocate(profile->processes.count, sizeof *sums);
    bool *is_added = allocate(table_count(&profile->cells), sizeof *is_added);

    table_each (id, &profile->leaves) {
        const struct leaf_key *key = table_key(&profile->leaves, id);
        uint32_t cell = ((const struct leaf *)table_value(&profile->leaves, id))->cell;
        const struct stratum *stratum = &profile->strata.at[key->stratum];

        if (!is_added[cell] && stratum->samples.count > 0 &&
            !is_superseded(profile, table_value(&profile->cells, cell)))
            add_cell(&sums[stratum->site.process], stratum, table_value(&profile->cells, cell),
                     profile->variants.at[key->variant].collective);
        is_added[cell] = true;
    }
    for (size_t id = 0; id < profile->processes.count; id++)
        errors[id] = (struct mean_errors){ratio(sqrt(sums[id].variance[false]), sums[id].ns[false]),
                                          ratio(sqrt(sums[id].variance[true]), sums[id].ns[true])};
    free(is_added);
    free(sums);
    return errors;
}
