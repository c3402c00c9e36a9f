/* What the live page shows for one order: a profile, and its place among the store's recordings. */
#pragma once

#include "collector/serve/excerpt.h"
#include "collector/serve/page_order.h"

struct live_view {
    const struct page_order *order;
    struct store_entries stored;
    struct excerpt excerpt;      /* of a timeline, all of it */
    unsigned status;             /* of HTTP */
    char problem[MESSAGE_BYTES]; /* why there is nothing to show, or empty */
    char notice[MESSAGE_BYTES];  /* why less is shown than was asked for, or empty */
};

/* `tail` is the descriptor that came with the order, or -1. */
void live_view_load(struct live_view *view, const struct page_order *order, int tail);
void live_view_free(struct live_view *view);

static inline bool live_view_is_live(const struct live_view *view)
{
    const struct page_query *query = &view->order->query;

    return !query->at && !*query->timeline && !*query->problem;
}

/* When one of `stored` ends, in Unix time. */
double live_view_end_of(const struct live_view *view, const struct store_entry *segment);

/* Sets the Unix times between which the store has segments. Returns false if it has none. */
bool live_view_store_span(const struct live_view *view, double *from, double *to);
