#include "collector/serve/recent.h"

#define FADE 0.5

static void take_counts(struct recent *recent, struct profile *view, const struct profile *profile)
{
    for (size_t id = 0; id < profile->processes.count; id++) {
        if (id == recent->counts_seen.count)
            vec_push(&recent->counts_seen, (struct process_counts){0});

        struct profiled_process process = profile->processes.at[id];
        struct process_counts *seen = &recent->counts_seen.at[id];
        for (int kind = 0; kind < 2; kind++) {
            process.counts.launches[kind] -= seen->launches[kind];
            process.counts.attributed[kind] -= seen->attributed[kind];
        }
        *seen = profile->processes.at[id].counts;
        view->processes.at[id] = process;
    }
}

/*
 * A site that has not been timed again keeps its timings: they are all there is to go by. A sample
 * often comes an update after its launch was counted, so it counts only where nothing else does.
 */
static void take_strata(struct recent *recent, struct profile *view, const struct profile *profile)
{
    for (size_t id = 0; id < profile->strata.count; id++) {
        if (id == recent->strata.count)
            vec_push(&recent->strata, (struct recent_stratum){0});

        struct recent_stratum *own = &recent->strata.at[id];
        struct stratum stratum = profile->strata.at[id];
        struct profiled_process *process = &view->processes.at[stratum.site.process];
        if (stratum.is_split && !own->seen.is_split) /* the profile has started its sums anew */
            own->weight = own->seen.samples.weight = own->seen.samples.count = 0;

        double samples = stratum.samples.count - own->seen.samples.count;
        double added = stratum.samples.weight - own->seen.samples.weight;
        stratum.launches += own->waiting - own->seen.launches;
        own->kept = samples ? fade_behind(FADE, own->weight, MAX(stratum.launches, added)) : 1;
        stratum.samples.weight = own->weight = own->weight * own->kept + added;
        stratum.has_older_samples = true;
        stratum.fresh_samples = process->flags & PROCESS_UNWEIGHTED ? samples : 0;
        process->counts.launches[stratum.site.graph_id != 0] += own->waiting;
        process->counts.attributed[stratum.site.graph_id != 0] += own->waiting;
        own->waiting = 0;
        own->seen = profile->strata.at[id];
        view->strata.at[id] = stratum;
    }
}

static void take_leaves(struct recent *recent, const struct profile *profile)
{
    table_each (id, &profile->leaves) {
        if (id == recent->leaves.count)
            vec_push(&recent->leaves, (struct recent_leaf){0});

        const struct leaf_key *key = table_key(&profile->leaves, id);
        const struct leaf *leaf = table_value(&profile->leaves, id);
        struct recent_leaf *own = &recent->leaves.at[id];
        double kept = recent->strata.at[key->stratum].kept;

        own->weighted = (struct usage){
            own->weighted.launches * kept + (leaf->count.linear - own->seen.launches),
            own->weighted.gpu_ns * kept + (leaf->ns.linear - own->seen.gpu_ns)};
        own->seen = (struct usage){leaf->count.linear, leaf->ns.linear};
        if (is_superseded(profile, table_value(&profile->cells, leaf->cell)))
            own->weighted = (struct usage){0};
    }
}

/* The estimator is shown other counts and weights than the profile's. */
void recent_update(struct recent *recent, const struct profile *profile, struct weights *weights)
{
    struct profile view = *profile;

    view.processes.at = allocate(view.processes.count, sizeof *view.processes.at);
    view.strata.at = allocate(view.strata.count, sizeof *view.strata.at);
    take_counts(recent, &view, profile);
    take_strata(recent, &view, profile);
    take_leaves(recent, profile);
    weights_compute(weights, &view);
    free(view.processes.at);
    free(view.strata.at);
}

void recent_free(struct recent *recent)
{
    vec_free(&recent->counts_seen);
    vec_free(&recent->strata);
    vec_free(&recent->leaves);
}
