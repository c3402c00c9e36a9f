/* A delta profile: what was aggregated between two moments, as pprof, over any segments. */
#pragma once

#include "collector/serve/aggregate.h"
#include "collector/views/pprof.h"

/* What had been aggregated from a segment when the delta began. */
struct baseline {
    uint64_t serial;
    struct usage *added;
    size_t count;
};

struct delta_part {
    struct labels labels; /* in a delta by process */
    struct pprof pprof;
};

/* A delta by process has a part for each process, or several if a server would refuse one. */
struct delta {
    bool by_process;
    uint64_t start_unix_ns, start_ns, duration_ns;
    VEC(struct baseline) baselines;
    struct table losses_before;
    VEC(struct delta_part) parts;
    size_t bytes;
    uint64_t dropped_paths; /* for want of room */
};

void delta_begin(struct delta *delta, bool by_process, const struct totals *totals);
void delta_set_baseline(struct delta *delta, const struct segment *segment);

/* Adds what was aggregated from the segment since its baseline. Call it once for each segment. */
void delta_take(struct delta *delta, const struct segment *segment);

/* After this call, the parts can be packed. */
void delta_end(struct delta *delta, const struct totals *totals);
void delta_free(struct delta *delta);
