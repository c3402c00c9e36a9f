/* What the collector and the helper that makes the live page send each other: one packet each. */
#pragma once

#include <limits.h>

#include "collector/capture/labels.h"
#include "collector/serve/page_query.h"

#define PAGE_HELPER_NAME "gputap-page"

/* It comes with the descriptor of a copy of the tail, unless the store is to be read. */
struct page_order {
    struct page_query query;
    uint64_t now_unix_ns;
    uint64_t tail_from_unix_ns;
    char host[LABEL_BYTES];
    char store[PATH_MAX]; /* or empty */
};

/* It comes with the descriptor of the page, which shows any problem too. */
struct page_receipt {
    unsigned status; /* of HTTP */
    uint64_t cpu_ns;
    char problem[MESSAGE_BYTES]; /* or empty */
};
