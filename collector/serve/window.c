#include "collector/serve/window.h"

#include <inttypes.h>
#include <math.h>

#include "collector/profile/notes.h"

#define UNWEIGHTED_NOTE                                                                            \
    "Unweighted: processes labelled weighted=false show their sampled launches alone."

/* Pyroscope takes 16,000 samples and 2 MiB at once, and Parca 64 MiB. */
enum {
    PART_SAMPLES = 15000,
    PART_BYTES = 1536 << 10,
    WINDOW_BYTES = 48 << 20,
    PROCESS_BYTES = 16 << 20, /* so that one cannot crowd out the others */
};

struct paths {
    VEC_FIELDS(struct path);
};

static struct part *add_part(struct window *window, const struct labels *labels)
{
    struct part part = {.labels = *labels};

    pprof_init(&part.pprof);
    part.pprof.most_samples = window->by_process ? PART_SAMPLES : SIZE_MAX;
    part.pprof.has_few_labels = window->by_process;
    vec_push(&window->parts, part);
    return &window->parts.at[window->parts.count - 1];
}

void window_begin(struct window *window, bool by_process, const struct totals *totals)
{
    *window = (struct window){.by_process = by_process,
                              .start_unix_ns = clock_ns(CLOCK_REALTIME),
                              .start_ns = now_ns(),
                              .losses_before.value_size = sizeof(uint64_t)};
    table_each (id, &totals->losses) {
        const char *cause = table_key(&totals->losses, id);
        *(uint64_t *)table_get(&window->losses_before, cause, strlen(cause)) =
            amount_of(&totals->losses, cause);
    }
    if (!by_process)
        add_part(window, &(struct labels){0});
}

void window_mark(struct window *window, const struct segment *segment)
{
    struct mark mark = {segment->serial, allocate(segment->booked.count, sizeof *mark.booked),
                        segment->booked.count};

    for (size_t id = 0; id < mark.count; id++)
        mark.booked[id] = segment->booked.at[id];
    vec_push(&window->marks, mark);
}

static int compare_paths(const void *left, const void *right)
{
    const struct path *a = left, *b = right;
    return ORDER(a->process, b->process) ?: ORDER(b->gpu_ns, a->gpu_ns);
}

/* Running totals are rounded, and not their differences, so that the windows add up. */
static void find_paths(struct paths *paths, const struct window *window,
                       const struct segment *segment)
{
    const struct profile *profile = &segment->profile;
    struct mark mark = {0};

    vec_each (each, &window->marks)
        if (each->serial == segment->serial)
            mark = *each;
    for (uint32_t id = 0; id < segment->booked.count; id++) {
        const struct leaf_key *key = table_key(&profile->leaves, id);
        const struct site_fields *site = &profile->strata.at[key->stratum].site;
        struct usage now = segment->booked.at[id];
        struct usage before = id < mark.count ? mark.booked[id] : (struct usage){0};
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

static struct part *part_for(struct window *window, const struct labels *labels)
{
    if (!window->by_process)
        return window->parts.at;
    for (size_t i = window->parts.count; i-- > 0;)
        if (memcmp(&window->parts.at[i].labels, labels, sizeof *labels) == 0)
            return &window->parts.at[i];
    return add_part(window, labels);
}

/* The paths are all of one process. */
static void add_paths(struct window *window, const struct segment *segment,
                      const struct path *paths, size_t count)
{
    const struct labels *labels = &segment->tenants.at[paths->process].member->labels;
    struct part *part = NULL;
    size_t limit = MIN(window->bytes + PROCESS_BYTES, WINDOW_BYTES);

    while (count && window->bytes < limit && (!part || window->by_process)) {
        part = part ? add_part(window, labels) : part_for(window, labels);

        size_t before = pprof_bytes(&part->pprof);
        part->pprof.most_bytes = window->by_process ? PART_BYTES : limit;
        size_t added = pprof_add(&part->pprof, &segment->profile, paths, count);
        window->bytes += pprof_bytes(&part->pprof) - before;
        paths += added;
        count -= added;
        if (*labels->values[LABEL_SIMULATED])
            pprof_comment(&part->pprof, SIMULATED_NOTE);
        if (*labels->values[LABEL_WEIGHTED])
            pprof_comment(&part->pprof, UNWEIGHTED_NOTE);
    }
    window->dropped_paths += count;
}

void window_take(struct window *window, const struct segment *segment)
{
    struct paths paths = {0};

    find_paths(&paths, window, segment);
    for (size_t first = 0, end = 0; first < paths.count; first = end) {
        while (end < paths.count && paths.at[end].process == paths.at[first].process)
            end++;
        add_paths(window, segment, paths.at + first, end - first);
    }
    vec_free(&paths);
}

void window_end(struct window *window, const struct totals *totals)
{
    const char *separator = " ";
    char *losses;
    size_t size;
    FILE *text = open_text(&losses, &size);

    window->duration_ns = now_ns() - window->start_ns;
    fputs("Lost on this node:", text);
    table_each (id, &totals->losses) {
        const char *cause = table_key(&totals->losses, id);
        uint64_t lost =
            amount_of(&totals->losses, cause) - amount_of(&window->losses_before, cause);
        if (lost) {
            fprintf(text, "%s%s %" PRIu64, separator, cause, lost);
            separator = ", ";
        }
    }
    if (window->dropped_paths)
        fprintf(text, "%sprofile_limit_paths %" PRIu64, separator, window->dropped_paths);
    else if (*separator == ' ')
        fputs(" nothing", text);
    close_text(text);
    vec_each (part, &window->parts)
        pprof_comment(&part->pprof, losses);
    free(losses);
}

void window_free(struct window *window)
{
    vec_each (mark, &window->marks)
        free(mark->booked);
    vec_each (part, &window->parts)
        pprof_free(&part->pprof);
    vec_free(&window->marks);
    vec_free(&window->parts);
    table_free(&window->losses_before);
}
