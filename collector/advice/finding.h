/* One cause of lost time, as a rule describes it. */
#pragma once

#include "collector/timeline/concurrency.h"
#include "collector/util/units.h"

enum {
    MOST_FIGURES = 5
};

/* A number of the evidence, for JSON. */
struct figure {
    const char *name;
    double value;
};

struct finding {
    const char *id, *title, *cure;
    const char *cause; /* a word for its kind, where a finding has several; or NULL */
    uint32_t process, device;
    char *evidence;
    struct figure figures[MOST_FIGURES]; /* up to one without a name */
    struct culprit culprit;
    uint32_t kernel;       /* its name as a string id, where the culprit has no variant; or 0 */
    const char *outcome;   /* of the cure, where that is not a gain in time; or NULL */
    double gain_ns, share; /* the time saved, also as a part of the time observed */
    double doubtful_ns;    /* a part of `gain_ns` that was set apart as tracing's, but may not be */
    double precedence_ns;  /* it comes before findings that gain less than this */
    double speedup;
    bool is_upper_limit;
    bool is_latency; /* the gain is for some kernels, and the whole takes as long as before */

    /*
     * Where several ranks of a job have one finding at one line, the first speaks for the rest. A
     * straggler's finding speaks for its `host-bound` at the same line.
     */
    bool is_repeat;
    uint32_t repeats;
};

/* These two word the evidence. */
static inline struct label mean_time(double ns, uint64_t count)
{
    return as_time(ns / (double)MAX(count, 1));
}

static inline struct label count_of(const struct blame *blame)
{
    return as_count((double)blame->count);
}
