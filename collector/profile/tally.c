#include "collector/profile/tally.h"

#include <math.h>

#include "collector/profile/numbering.h"

void tally_read(struct profile *profile, struct fields *fields)
{
    struct fields entries = field_bytes(fields);

    while (fields_left(&entries) && !fields->malformed) {
        uint32_t site = field_site(profile, &entries);
        double launches = (double)field_number(&entries), ns = (double)field_number(&entries);

        fields->malformed = entries.malformed;
        if (fields->malformed)
            return;
        profile->strata.at[site].tally.launches += launches;
        profile->strata.at[site].tally.ns += ns;
    }
}

void tally_note_sample(struct stratum *stratum, double weight, enum gputap_timing timing, double ns)
{
    struct unfiltered *sums = &stratum->unfiltered;

    weighted_add(&sums->ns, weight, ns);
    if (timing == GPUTAP_TRACED)
        return;
    sample_set_add(&sums->untraced, weight);
    weighted_add(&sums->untraced_ns, weight, ns);
    weighted_add(&sums->untraced_squares, weight, ns * ns);
}

/* A tally has no times, so it cannot serve a view of one stretch of the recording. */
static bool is_of_whole_run(const struct profile *profile, const struct stratum *stratum)
{
    return !profile->by_process && !stratum->has_older_samples && !profile->filter->from.is_set &&
           !profile->filter->to.is_set;
}

struct tally tally_usable(const struct profile *profile, const struct stratum *stratum,
                          double launches)
{
    double untraced = stratum->unfiltered.untraced.count;
    double traced = MIN(stratum->tally.launches, launches - untraced);

    /* Once CUPTI is resident, a traced sample need not be in the tally. */
    if (!is_of_whole_run(profile, stratum) || traced < MAX(stratum->samples.count - untraced, 1) ||
        profile->processes.at[stratum->site.process].flags & (GPUTAP_RESIDENT | PROCESS_TIMELINE) ||
        (stratum->site.graph_id && profile_loss(profile, "cupti_dropped_records")))
        return (struct tally){0};
    return (struct tally){traced, stratum->tally.ns * traced / stratum->tally.launches};
}

/*
 * Launches that no untraced sample stands for may be like those samples, if theirs were lost, or
 * like the tally, if they came before a change that had every later launch picked. They are taken
 * to be halfway between. Returns what that adds to the samples' estimate.
 */
static double halfway_ns(const struct unfiltered *sums, struct tally tallied, double others)
{
    return sample_set_unexplained(&sums->untraced, others) *
           (tallied.ns / tallied.launches - sums->untraced_ns.linear / sums->untraced.weight) / 2;
}

static double own_ns(const struct stratum *stratum, const struct stratum_estimate *estimate)
{
    const struct unfiltered *sums = &stratum->unfiltered;
    struct tally tallied = estimate->tallied;
    double others = estimate->own_launches - tallied.launches;

    if (!tallied.launches)
        return weighted_total(sums->ns, sample_set_fit(&stratum->samples, others));
    if (!sums->untraced.count)
        return tallied.ns * estimate->own_launches / tallied.launches;
    return tallied.ns + halfway_ns(sums, tallied, others) +
           weighted_total(sums->untraced_ns, sample_set_fit(&sums->untraced, others));
}

double tally_scale(const struct stratum *stratum, const struct stratum_estimate *estimate)
{
    double sampled_ns = weighted_total(stratum->unfiltered.ns, estimate->factors);

    if (sampled_ns <= 0 || (!estimate->tallied.launches && !estimate->borrowed.launches))
        return 1;

    double like_its_own = estimate->launches - estimate->borrowed.launches;
    double ns = own_ns(stratum, estimate) * like_its_own / estimate->own_launches;
    return (ns + estimate->borrowed.ns) / sampled_ns;
}

bool tally_covers(const struct stratum *stratum, const struct stratum_estimate *estimate,
                  const struct cell *cell)
{
    return estimate->tallied.launches && cell->ns.plain >= stratum->unfiltered.ns.plain;
}

struct sampling_error tally_error(const struct stratum *stratum,
                                  const struct stratum_estimate *estimate,
                                  struct sampling_error sampled, struct pooled_spread pool)
{
    const struct unfiltered *sums = &stratum->unfiltered;
    double others = estimate->own_launches - estimate->tallied.launches;

    if (!sums->untraced.count) {
        sampled.variance *= others / estimate->own_launches;
        return sampled;
    }

    struct sampling_error error =
        sample_set_error(&sums->untraced, others, sums->untraced_ns, sums->untraced_squares, pool);
    error.variance +=
        pow(halfway_ns(sums, estimate->tallied, others), 2) / 3; /* anywhere between */
    return error;
}
