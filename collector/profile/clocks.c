#include "collector/profile/clocks.h"

#include <math.h>

#include "collector/util/statistics.h"

#define NOISE_NS 5e3 /* in the ends of one meeting's kernels */

enum {
    PROBES = 17
};

/*
 * Captures begin at different moments, so a rank's first collective may be any of another's. A
 * pairing is one guess. Under the right one the ends of all pairs are equally far apart, and under
 * any other that distance wavers as the steps' lengths do.
 */
struct pairing {
    size_t pairs;
    double wavering_ns; /* infinite if the kernels differ */
    double distance_ns;
};

static struct pairing try_pairing(const struct run_list *reference, size_t reference_first,
                                  const struct run_list *member, size_t member_first)
{
    size_t pairs = MIN(reference->count - reference_first, member->count - member_first);
    size_t probes = MIN(pairs, PROBES), unlike = 0;
    double distances[PROBES] = {0}, wavering_ns = 0;

    for (size_t probe = 0; probe < probes; probe++) {
        size_t index = probe * pairs / probes;
        const struct collective_run *a = reference->at[reference_first + index],
                                    *b = member->at[member_first + index];

        unlike += a->name != b->name;
        distances[probe] = (double)(b->span.end - a->span.end);
        wavering_ns += probe ? fabs(distances[probe] - distances[probe - 1]) : 0;
    }
    if (4 * unlike > probes)
        return (struct pairing){pairs, INFINITY, 0};
    return (struct pairing){pairs, wavering_ns / (double)MAX(probes - 1, 1),
                            median_of(distances, probes)};
}

bool clocks_compare(const struct run_list *reference, const struct run_list *member,
                    int64_t expected_ns, int64_t *ahead_ns)
{
    size_t shorter = MIN(reference->count, member->count);
    size_t least_pairs = MIN(MAX(shorter / 4, 4), shorter);
    VEC(struct pairing) pairings = {0};
    const struct pairing *best = NULL;
    double least_ns = INFINITY;

    for (size_t first = 0; first + least_pairs <= reference->count; first++)
        vec_push(&pairings, try_pairing(reference, first, member, 0));
    for (size_t first = 1; first + least_pairs <= member->count; first++)
        vec_push(&pairings, try_pairing(reference, 0, member, first));
    vec_each (pairing, &pairings)
        least_ns = MIN(least_ns, pairing->wavering_ns);

    /*
     * Among those that are about as steady, the one that explains most, or is nearest the clocks.
     */
    vec_each (pairing, &pairings) {
        if (isinf(pairing->wavering_ns) || pairing->wavering_ns > 2 * least_ns + NOISE_NS)
            continue;
        if (!best || pairing->pairs > best->pairs ||
            (pairing->pairs == best->pairs && fabs(pairing->distance_ns - (double)expected_ns) <
                                                  fabs(best->distance_ns - (double)expected_ns)))
            best = pairing;
    }
    if (best)
        *ahead_ns = (int64_t)best->distance_ns;

    bool is_found = best;
    vec_free(&pairings);
    return is_found;
}
