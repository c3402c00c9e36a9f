/* What the address of the live page asks for: /?at=MOMENT&span=TIME, or /?timeline=NAME. */
#pragma once

#include "collector/serve/store.h"
#include "collector/util/units.h"

enum {
    MESSAGE_BYTES = 512
};

struct page_query {
    int64_t at; /* the end of the span, in Unix time; or 0 for the present */
    int64_t span_seconds;
    char problem[MESSAGE_BYTES];     /* what is wrong with the address, or empty */
    char timeline[STORE_NAME_BYTES]; /* or empty */
};

/* Each text may be NULL. `now` is Unix time. */
void page_query_parse(struct page_query *query, const char *at, const char *span,
                      const char *timeline, int64_t now);

struct label as_utc(double unix_time); /* 2026-01-31 09:30:00 UTC */
