/* A timeline as viewers draw it: tracks, each with slices that do not overlap. */
#pragma once

#include "collector/profile/profile.h"

enum track_kind {
    TRACK_RANGES,
    TRACK_CALLS,
    TRACK_STREAM,
    TRACK_QUEUE, /* shows the streams' operations a second time */
};

/* What would overlap goes to a further lane, which is a track of the same name. */
struct track {
    uint32_t id; /* from 0, in the order of their first slices */
    enum track_kind kind;
    uint32_t process, device, number, lane;
    const char *name;
};

struct detail {
    const char *name, *text; /* the text is NULL for a number */
    int64_t number;
    bool is_own; /* other slices of its kernel do not share it */
};

struct slice {
    uint32_t track;
    struct span span; /* on the job's clock */
    const char *category;
    uint32_t name;                     /* in struct slices' `texts` */
    const char *kernel;                /* its whole name, as in the profile; or NULL */
    const struct call *call;           /* on a track of calls */
    const struct operation *operation; /* on a stream's track */
    struct detail details[16];
    size_t detail_count;
};

/* Set the fields down to `context`. Texts are printable. */
struct slices {
    const struct profile *profile;
    bool full_names;
    size_t most; /* calls, and operations; the rest of the time is left out. 0 for no limit. */
    void (*on_track)(void *context, const struct track *track);
    void (*on_slice)(void *context, const struct slice *slice);
    void *context;

    struct span visible;
    bool is_cut;
    struct table texts, rows, names, sources;
    uint32_t tracks;
};

/* Visits each track before its first slice, and each track's slices in order. */
void slices_visit(struct slices *slices);
void slices_free(struct slices *slices);

/* "non-blocking", and the like. */
const char *stream_kind_name(enum gputap_stream_kind kind);
