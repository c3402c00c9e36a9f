#include "collector/profile/spans.h"

#include "collector/profile/order.h"

void spans_add(struct spans *spans, struct span span)
{
    struct span *last = spans->count ? &spans->at[spans->count - 1] : NULL;

    if (last && span.start >= last->start && span.start <= last->end)
        last->end = MAX(last->end, span.end);
    else if (span.end > span.start)
        vec_push(spans, span);
}

double spans_merge(struct spans *spans)
{
    size_t count = spans->count;
    double length = 0;

    sort_by(ITEMS(spans), by_start, NULL);
    spans->count = 0;
    for (size_t i = 0; i < count; i++)
        spans_add(spans, spans->at[i]);
    vec_each (span, spans)
        length += span_length(*span);
    return length;
}

size_t spans_first_after(const struct spans *spans, int64_t ns)
{
    size_t low = 0, high = spans->count;

    while (low < high) {
        size_t middle = (low + high) / 2;
        if (spans->at[middle].end <= ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

double spans_within(const struct spans *spans, struct span within)
{
    double length = 0;

    for (size_t i = spans_first_after(spans, within.start);
         i < spans->count && spans->at[i].start < within.end; i++)
        length += span_length(span_common(spans->at[i], within));
    return length;
}

double spans_overlap(const struct spans *a, const struct spans *b)
{
    double length = 0;

    for (size_t i = 0, j = 0; i < a->count && j < b->count;) {
        length += span_length(span_common(a->at[i], b->at[j]));
        if (a->at[i].end < b->at[j].end)
            i++;
        else
            j++;
    }
    return length;
}
