/* Sets of stretches of time. */
#pragma once

#include "collector/util/vec.h"

#define FARTHEST_NS (INT64_C(1) << 52) /* so that sums of two times cannot overflow */

struct span {
    int64_t start, end;
};

struct spans {
    VEC_FIELDS(struct span);
};

void spans_add(struct spans *spans, struct span span);

/* Sorts them and joins those that meet; returns the time that they cover. */
double spans_merge(struct spans *spans);

/* Of spans in order, the index of the first that ends after this moment; or their count. */
size_t spans_first_after(const struct spans *spans, int64_t ns);

/* The time that merged spans cover within `within`, or within other merged spans. */
double spans_within(const struct spans *spans, struct span within);
double spans_overlap(const struct spans *a, const struct spans *b);

static inline double span_length(struct span span)
{
    return span.end > span.start ? (double)(span.end - span.start) : 0;
}

static inline struct span span_common(struct span a, struct span b)
{
    return (struct span){MAX(a.start, b.start), MIN(a.end, b.end)};
}

/* The shortest span that holds both. */
static inline struct span span_around(struct span a, struct span b)
{
    return (struct span){MIN(a.start, b.start), MAX(a.end, b.end)};
}
