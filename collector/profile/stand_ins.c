#include "collector/profile/stand_ins.h"

#include <math.h>

/* Relative variances to assume where the samples can say nothing. */
#define UNKNOWN_WITHIN_SHAPE 0.25
#define UNKNOWN_WITHIN_FAMILY 1.0

#define LEAST_SHARE 0.01

/* Timed graphs stand in for the others if chance could have left this part of those untimed. */
#define PLAUSIBLE_PART 0.125

/* For a process that has no timed launch of the kind. */
#define GUESSED_KERNEL_NS 10e3
#define GUESSED_GRAPH_NS 1e6

/* What the sites of a family have in common, within one process. */
enum kinship {
    SAME_SHAPE, /* one kernel, with like grids and blocks; or graphs of like kernels */
    SAME_NAME,  /* one kernel; or being graphs, which have no names */
    SAME_KIND,  /* eager or graph: too little to borrow times by */
};

struct family_key {
    uint32_t process, name, shape;
};

struct family {
    double untimed;
    struct tally tallied;   /* among those, so that only their stacks and shapes are borrowed */
    double unknown_squares; /* of each site's other launches */
    double missed;          /* launches of untimed sites that its timed ones lead us to expect */
    double share, share_squares, ns, ns_squares; /* of the timed sites, by their shares */
};

struct assignment {
    struct stratum_estimate *strata;
    const struct profile *profile;
    enum kinship kinship;
    struct table families;
};

static struct family *family_of(struct assignment *assignment, const struct site_fields *site)
{
    struct family_key key = {site->process, assignment->kinship == SAME_KIND ? 0 : site->name,
                             assignment->kinship == SAME_SHAPE ? site->shape : 0};

    if (site->graph_id)
        key.name = NO_ID;
    return table_get(&assignment->families, &key, sizeof key);
}

/* For each site like this one that was timed, so many launches were in sites that were not. */
static double missed_beside(const struct sample_set *samples, double launches)
{
    double miss = pow(1 - MIN(samples->count / samples->weight, 1), launches);

    return ratio(launches * miss, 1 - miss);
}

double stand_in_share(const struct sample_set *samples, double launches)
{
    double cube = samples->count * samples->count * samples->count;

    return missed_beside(samples, launches) + LEAST_SHARE * launches / cube;
}

static void gather(struct assignment *assignment)
{
    const struct profile *profile = assignment->profile;

    for (size_t id = 0; id < profile->strata.count; id++) {
        const struct stratum *stratum = &profile->strata.at[id];
        const struct stratum_estimate *estimate = &assignment->strata[id];
        struct family *family = family_of(assignment, &stratum->site);

        if (estimate->untimed) {
            family->untimed += estimate->untimed;
            family->tallied.launches += estimate->tallied.launches;
            family->tallied.ns += estimate->tallied.ns;
            family->unknown_squares += pow(estimate->untimed - estimate->tallied.launches, 2);
        }
        if (!stratum->samples.count)
            continue;

        const struct cell *total = table_value(&profile->cells, stratum->total_cell);
        double share = stand_in_share(&stratum->samples, estimate->own_launches);
        double mean = total->ns.linear / stratum->samples.weight;
        family->missed += missed_beside(&stratum->samples, estimate->own_launches);
        family->share += share;
        family->share_squares += share * share;
        family->ns += share * mean;
        family->ns_squares += share * mean * mean;
    }
}

/* A graph that is replayed again and again says nothing about one of another shape. */
static bool can_lend(const struct assignment *assignment, const struct family *family,
                     bool is_of_graphs, uint32_t shape)
{
    if (!family->share_squares || !family->untimed)
        return false;
    return !is_of_graphs || (assignment->kinship == SAME_SHAPE && shape) ||
           (assignment->kinship == SAME_NAME && family->missed >= PLAUSIBLE_PART * family->untimed);
}

static void add_error(const struct assignment *assignment, struct variance *rows, uint32_t id)
{
    const struct profile *profile = assignment->profile;
    const struct family_key *key = table_key(&assignment->families, id);
    const struct family *family = table_value(&assignment->families, id);

    if (!can_lend(assignment, family, key->name == NO_ID, key->shape))
        return;

    double mean = family->ns / family->share;
    double sites = family->share * family->share / family->share_squares;
    double seen = MAX(family->ns_squares / family->share - mean * mean, 0) * sites;
    double assumed =
        mean * mean *
        (assignment->kinship == SAME_SHAPE ? UNKNOWN_WITHIN_SHAPE : UNKNOWN_WITHIN_FAMILY);
    /* The assumption counts for one site, and fades as real ones come in. */
    double between = (seen + assumed / sites) / sites;
    double unknown = family->untimed - family->tallied.launches;
    double amount = between * (family->unknown_squares + unknown * unknown / sites);

    variance_add(&rows[TOTAL_ROW], amount, 4 * sites);
    if (key->name == NO_ID)
        return;

    struct row_key row_key = row_key_of(profile, key->name, key->process);
    uint32_t row = table_find(&profile->rows, &row_key, sizeof row_key);
    if (row != NO_ID)
        variance_add(&rows[row], amount, 4 * sites);
}

static void lend(struct assignment *assignment)
{
    for (size_t id = 0; id < assignment->profile->strata.count; id++) {
        const struct stratum *stratum = &assignment->profile->strata.at[id];
        struct stratum_estimate *estimate = &assignment->strata[id];
        const struct family *family = family_of(assignment, &stratum->site);

        if (!can_lend(assignment, family, stratum->site.graph_id, stratum->site.shape))
            continue;
        if (stratum->samples.count) {
            double part = stand_in_share(&stratum->samples, estimate->own_launches) / family->share;

            estimate->launches += part * family->untimed;
            estimate->borrowed.launches += part * family->tallied.launches;
            estimate->borrowed.ns += part * family->tallied.ns;
        }
        estimate->untimed = 0;
    }
}

static void guess(struct assignment *assignment)
{
    for (size_t id = 0; id < assignment->profile->strata.count; id++) {
        const struct site_fields *site = &assignment->profile->strata.at[id].site;
        const struct family *family = family_of(assignment, site);
        double ns = ratio(family->ns, family->share)
                        ?: site->graph_id ? GUESSED_GRAPH_NS
                                          : GUESSED_KERNEL_NS;
        struct stratum_estimate *estimate = &assignment->strata[id];

        if (estimate->untimed)
            estimate->untimed_ns =
                estimate->tallied.ns + (estimate->untimed - estimate->tallied.launches) * ns;
    }
}

void stand_ins_assign(struct stratum_estimate *strata, struct variance *rows,
                      const struct profile *profile)
{
    for (enum kinship kinship = SAME_SHAPE; kinship <= SAME_KIND; kinship++) {
        struct assignment assignment = {
            strata, profile, kinship, {.value_size = sizeof(struct family)}};

        gather(&assignment);
        if (kinship == SAME_KIND) {
            guess(&assignment);
        } else {
            lend(&assignment);
            table_each (id, &assignment.families)
                add_error(&assignment, rows, id);
        }
        table_free(&assignment.families);
    }
}
