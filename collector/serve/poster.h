/* POSTs JSON to one URL, a request at a time, without ever making the collector wait. */
#pragma once

#include "collector/serve/options.h"
#include "collector/serve/token.h"

struct outcome {
    long status;          /* or 0 if there was no answer */
    uint64_t retry_after; /* seconds, or 0 */
    char text[256];       /* what went wrong, or the start of the answer */
};

struct poster {
    const struct backend_options *options;
    struct token token;
    void *multi, *easy;
    struct curl_slist *headers;
    struct outcome outcome;
    char error[256];
};

/* `name` is the option's. `path` is added to its URL, unless that ends with it. Reports errors. */
int poster_open(struct poster *poster, const char *name, const struct backend_options *options,
                const char *path, const char *ca_file);
void poster_close(struct poster *poster);

/* The body must stay until poster_poll has given the outcome, or the poster is closed. */
void poster_start(struct poster *poster, const char *body, size_t size);

/* Returns NULL while the request is under way. */
const struct outcome *poster_poll(struct poster *poster);
