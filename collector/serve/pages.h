/* What each path of the HTTP server answers. */
#pragma once

#include "collector/serve/page_queue.h"
#include "collector/serve/push.h"

/* A page is kept for ten times as long as it took to make, so clients cannot starve collection. */
struct cached_page {
    char *text;
    size_t size;
    uint64_t until_ns;
};

struct scrape {
    struct http_request *request; /* or NULL for a free place */
    uint64_t due_ns;
    struct delta delta;
};

enum {
    MOST_SCRAPES = 8
};

/* Set the first three. */
struct pages {
    struct rotation *rotation;
    const struct targets *targets;
    const struct push *push;
    struct cached_page metrics;
    struct page_queue reports;
    struct scrape scrapes[MOST_SCRAPES];
};

http_handler pages_answer; /* whose context is the pages */

/* Call often. It answers the profiles whose time is up. Returns whether a report is awaited. */
bool pages_poll(struct pages *pages);

/* Answers the others with what they have so far, and frees everything. */
void pages_finish(struct pages *pages);
