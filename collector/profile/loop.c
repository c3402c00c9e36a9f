#include "collector/profile/loop.h"

#include <math.h>

#include "common/hash.h"

enum {
    MOST_DURATIONS = 4096,
    MOST_SERIES = 16,
};

/* The agent's later choice is the better one, unless that loop was only a short epilogue. */
const struct step_series *loop_steps(const struct process_loop *loop)
{
    const struct step_series *best = NULL;

    vec_each (series, &loop->series)
        if (series->count && (!best || 2 * series->ns > best->ns))
            best = series;

    /*
     * The first layers of a long step pass for a loop, until the rest of that step has been seen.
     */
    bool is_brief = best && best->anchor.kind != GPUTAP_ANCHOR_RANGE &&
                    4 * span_length(best->span) < (double)(loop->launching.end - best->span.start);
    return is_brief ? NULL : best;
}

/*
 * Returns the anchor's series or, in a full list, the shortest, which then gives way; or the count.
 */
static size_t place_of(const struct process_loop *loop, const struct anchor_fields *anchor)
{
    size_t shortest = 0;

    for (size_t i = 0; i < loop->series.count; i++) {
        if (memcmp(&loop->series.at[i].anchor, anchor, sizeof *anchor) == 0)
            return i;
        shortest = loop->series.at[i].ns < loop->series.at[shortest].ns ? i : shortest;
    }
    return loop->series.count == MOST_SERIES ? shortest : loop->series.count;
}

struct step_series *loop_series(struct process_loop *loop, struct anchor_fields anchor)
{
    size_t place = place_of(loop, &anchor);
    struct step_series found = {.anchor = anchor};

    if (place < loop->series.count) {
        struct step_series *old = &loop->series.at[place];

        if (memcmp(&old->anchor, &anchor, sizeof anchor) == 0)
            found = *old;
        else
            vec_free(&old->durations);
        memmove(old, old + 1, (--loop->series.count - place) * sizeof *old);
    }
    vec_push(&loop->series, found);
    return &loop->series.at[loop->series.count - 1];
}

static int compare_durations(const void *left, const void *right)
{
    return ORDER(*(const float *)left, *(const float *)right);
}

double step_quantile(const struct step_series *series, double fraction)
{
    size_t count = series->durations.count;
    float *sorted = allocate(count, sizeof *sorted);
    double rank = fraction * (double)(count - 1);
    size_t below = (size_t)rank, above = MIN(below + 1, count - 1);

    memcpy(sorted, series->durations.at, count * sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, compare_durations);

    double ns = sorted[below] + (rank - (double)below) * (sorted[above] - sorted[below]);
    free(sorted);
    return ns;
}

double step_margin(const struct step_series *series)
{
    double mean_ns = series->ns / series->count, squares = 0;

    vec_each (ns, &series->durations)
        squares += (*ns - mean_ns) * (*ns - mean_ns);
    if (series->count < 2)
        return mean_ns;

    double spread = sqrt(squares / (double)(series->durations.count - 1) / series->count);
    return (1.96 + 5 / (series->count - 1)) * spread; /* a little over Student's t */
}

void step_series_add(struct step_series *series, struct span step)
{
    uint64_t seed = (uint64_t)series->count,
             place = random_next(&seed) % (uint64_t)(series->count + 1);

    series->span = (struct span){series->count ? series->span.start : step.start, step.end};
    series->count++;
    series->ns += span_length(step);
    if (series->durations.count < MOST_DURATIONS)
        vec_push(&series->durations, (float)span_length(step));
    else if (place < MOST_DURATIONS)
        series->durations.at[place] = (float)span_length(step);
}

double loop_last_wait_ns(const struct process_loop *loop)
{
    double ns = 0;

    table_each (id, &loop->host) {
        const struct host_key *key = table_key(&loop->host, id);
        const struct host_sums *sums = table_value(&loop->host, id);

        if (key->flags & GPUTAP_THREAD_WAITS && sums->after_ns == loop->launching.end)
            ns += sums->trailing.ns;
    }
    return ns;
}

void loop_free(struct process_loop *loop)
{
    vec_each (series, &loop->series)
        vec_free(&series->durations);
    vec_free(&loop->series);
    table_free(&loop->host);
    vec_free(&loop->pending_strata);
    vec_free(&loop->pending_host);
}
