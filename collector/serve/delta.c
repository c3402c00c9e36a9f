#include "collector/serve/delta.h"

#include <inttypes.h>
#include <math.h>

#include "collector/profile/notes.h"

#define UNWEIGHTED_NOTE                                                                            \
    "Unweighted: processes labelled weighted=false show their sampled launches alone."

/* Pyroscope takes 16,000 samples and 2 MiB at once, and Parca 64 MiB. */
enum {
    PART_SAMPLES = 15000,
    PART_BYTES = 1536 << 10,
    DELTA_BYTES = 48 << 20,
    PROCESS_BYTES = 16 << 20, /* so that one cannot crowd out the others */
};

static struct delta_part *add_part(struct delta *delta, const struct labels *labels)
{
    struct delta_part part = {.labels = *labels};

    pprof_init(&part.pprof);
    part.pprof.most_samples = delta->by_process ? PART_SAMPLES : SIZE_MAX;
    part.pprof.has_few_labels = delta->by_process;
    vec_push(&delta->parts, part);
    return &delta->parts.at[delta->parts.count - 1];
}

void delta_begin(struct delta *delta, bool by_process, const struct totals *totals)
{
    *delta = (struct delta){.by_process = by_process,
                            .start_unix_ns = clock_ns(CLOCK_REALTIME),
                            .start_ns = now_ns(),
                            .losses_before.value_size = sizeof(uint64_t)};
    table_each (id, &totals->losses) {
        const char *cause = table_key(&totals->losses, id);
        *(uint64_t *)table_get(&delta->losses_before, cause, strlen(cause)) =
            amount_of(&totals->losses, cause);
    }
    if (!by_process)
        add_part(delta, &(struct labels){0});
}

void delta_set_baseline(struct delta *delta, const struct segment *segment)
{
    struct baseline baseline = {segment->serial,
                                allocate(segment->added.count, sizeof *baseline.added),
                                segment->added.count};

    for (size_t id = 0; id < baseline.count; id++)
        baseline.added[id] = segment->added.at[id];
    vec_push(&delta->baselines, baseline);
}

static int compare_paths(const void *left, const void *right)
{
    const struct path *a = left, *b = right;
    return ORDER(a->process, b->process) ?: ORDER(b->gpu_ns, a->gpu_ns);
}

/* Running totals are rounded, and not their differences, so that the deltas add up. */
static void find_paths(struct paths *paths, const struct delta *delta,
                       const struct segment *segment)
{
    const struct profile *profile = &segment->profile;
    struct baseline baseline = {0};

    vec_each (each, &delta->baselines)
        if (each->serial == segment->serial)
            baseline = *each;
    for (uint32_t id = 0; id < segment->added.count; id++) {
        const struct leaf_key *key = table_key(&profile->leaves, id);
        const struct site_fields *site = &profile->strata.at[key->stratum].site;
        struct usage now = segment->added.at[id];
        struct usage before = id < baseline.count ? baseline.added[id] : (struct usage){0};
        struct path path = {.process = site->process,
                            .graph_id = site->graph_id,
                            .stack = key->stack,
                            .variant = key->variant,
                            .launches = round(now.launches) - round(before.launches),
                            .gpu_ns = round(now.gpu_ns) - round(before.gpu_ns)};

        if (path.launches || path.gpu_ns)
            vec_push(paths, path);
    }
    vec_sort(paths, compare_paths);
}

static struct delta_part *part_for(struct delta *delta, const struct labels *labels)
{
    if (!delta->by_process)
        return delta->parts.at;
    for (size_t i = delta->parts.count; i-- > 0;)
        if (memcmp(&delta->parts.at[i].labels, labels, sizeof *labels) == 0)
            return &delta->parts.at[i];
    return add_part(delta, labels);
}

/* The paths are all of one process. */
static void add_paths(struct delta *delta, const struct segment *segment, const struct path *paths,
                      size_t count)
{
    const struct labels *labels = &segment->processes.at[paths->process].entry->labels;
    struct delta_part *part = NULL;
    size_t limit = MIN(delta->bytes + PROCESS_BYTES, DELTA_BYTES);

    while (count && delta->bytes < limit && (!part || delta->by_process)) {
        part = part ? add_part(delta, labels) : part_for(delta, labels);

        size_t before = pprof_bytes(&part->pprof);
        part->pprof.most_bytes = delta->by_process ? PART_BYTES : limit;
        size_t added = pprof_add(&part->pprof, &segment->profile, paths, count);
        delta->bytes += pprof_bytes(&part->pprof) - before;
        paths += added;
        count -= added;
        if (*labels->values[LABEL_SIMULATED])
            pprof_comment(&part->pprof, SIMULATED_NOTE);
        if (*labels->values[LABEL_WEIGHTED])
            pprof_comment(&part->pprof, UNWEIGHTED_NOTE);
    }
    delta->dropped_paths += count;
}

void delta_take(struct delta *delta, const struct segment *segment)
{
    struct paths paths = {0};

    find_paths(&paths, delta, segment);
    for (size_t first = 0, end = 0; first < paths.count; first = end) {
        while (end < paths.count && paths.at[end].process == paths.at[first].process)
            end++;
        add_paths(delta, segment, paths.at + first, end - first);
    }
    vec_free(&paths);
}

void delta_end(struct delta *delta, const struct totals *totals)
{
    const char *separator = " ";
    char *losses;
    size_t size;
    FILE *text = open_text(&losses, &size);

    delta->duration_ns = now_ns() - delta->start_ns;
    fputs("Lost on this node:", text);
    table_each (id, &totals->losses) {
        const char *cause = table_key(&totals->losses, id);
        uint64_t lost = amount_of(&totals->losses, cause) - amount_of(&delta->losses_before, cause);
        if (lost) {
            fprintf(text, "%s%s %" PRIu64, separator, cause, lost);
            separator = ", ";
        }
    }
    if (delta->dropped_paths)
        fprintf(text, "%sprofile_limit_paths %" PRIu64, separator, delta->dropped_paths);
    else if (*separator == ' ')
        fputs(" nothing", text);
    close_text(text);
    vec_each (part, &delta->parts)
        pprof_comment(&part->pprof, losses);
    free(losses);
}

void delta_free(struct delta *delta)
{
    vec_each (baseline, &delta->baselines)
        free(baseline->added);
    vec_each (part, &delta->parts)
        pprof_free(&part->pprof);
    vec_free(&delta->baselines);
    vec_free(&delta->parts);
    table_free(&delta->losses_before);
}
