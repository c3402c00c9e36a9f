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

double spans_within(const struct spans *spans, struct span within)
{
    size_t low = 0, high = spans->count;
    double length = 0;

    while (low < high) {
        size_t middle = (low + high) / 2;
        if (spans->at[middle].end <= within.start)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < spans->count && spans->at[low].start < within.end; low++)
        length += span_length(span_common(spans->at[low], within));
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
