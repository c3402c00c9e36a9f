/*
 * Requests for the live page, which wait for a helper process to make it (page_maker.c). One helper
 * runs at a time, and requests for the same page share it. No function waits.
 */
#pragma once

#include "collector/serve/http.h"
#include "collector/serve/page_order.h"
#include "collector/serve/rotation.h"
#include "collector/util/helper.h"

struct page_request {
    struct http_request *request;
    struct page_query query;
};

/* The last page is kept for ten times as long as it took to make. */
struct made_page {
    struct page_query query;
    struct page_receipt receipt;
    void *text; /* mapped; or NULL */
    size_t size;
    uint64_t until_ns;
};

/* All zero is an empty one. */
struct page_queue {
    VEC(struct page_request) waiting; /* the helper works for the first */
    struct helper helper;
    uint64_t deadline_ns, rest_until_ns;
    uint64_t own_cpu_ns; /* that the collector has spent on the helper's order */
    struct made_page made;
};

/* Answers the request, or holds it. */
void page_queue_add(struct page_queue *queue, struct http_request *request);

/* Call often. Returns whether any request is still waiting. */
bool page_queue_poll(struct page_queue *queue, struct rotation *rotation);

/* Turns away those that wait, and frees everything. */
void page_queue_finish(struct page_queue *queue);
