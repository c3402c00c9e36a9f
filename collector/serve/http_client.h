/* POSTs JSON to one URL, a request at a time, without ever making the collector wait. */
#pragma once

#include "collector/serve/options.h"
#include "collector/serve/token.h"

struct outcome {
    long status;          /* or 0 if there was no answer */
    uint64_t retry_after; /* seconds, or 0 */
    char text[256];       /* what went wrong, or the start of the answer */
};

struct http_client {
    const struct backend_options *options;
    struct token token;
    void *multi, *easy;
    struct curl_slist *headers;
    struct outcome outcome;
    char error[256];
};

/* `name` is the option's. `path` is added to its URL, unless that ends with it. Reports errors. */
int http_client_open(struct http_client *client, const char *name,
                     const struct backend_options *options, const char *path, const char *ca_file);
void http_client_close(struct http_client *client);

/* The body must stay until http_client_poll has given the outcome, or the client is closed. */
void http_client_start(struct http_client *client, const char *body, size_t size);

/* Returns NULL while the request is under way. */
const struct outcome *http_client_poll(struct http_client *client);
