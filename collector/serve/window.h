/* What the harvests book between two moments, as pprof, whichever segments that spans. */
#pragma once

#include "collector/serve/harvest.h"
#include "collector/views/pprof.h"

/* What a segment had booked when the window opened. */
struct mark {
    uint64_t serial;
    struct usage *booked;
    size_t count;
};

struct part {
    struct labels labels; /* in a window by process */
    struct pprof pprof;
};

/* A window by process has a part for each, or several if one would be too large for a server. */
struct window {
    bool by_process;
    uint64_t start_unix_ns, start_ns, duration_ns;
    VEC(struct mark) marks;
    struct table losses_before;
    VEC(struct part) parts;
    size_t bytes;
    uint64_t dropped_paths; /* for want of room */
};

void window_begin(struct window *window, bool by_process, const struct totals *totals);
void window_mark(struct window *window, const struct segment *segment);

/* Adds what the segment has booked since its mark. Once for each segment. */
void window_take(struct window *window, const struct segment *segment);

/* After this the parts can be packed. */
void window_end(struct window *window, const struct totals *totals);
void window_free(struct window *window);
