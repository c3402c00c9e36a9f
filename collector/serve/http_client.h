/* POSTs JSON to one URL, several requests at a time, without ever making the collector wait. */
#pragma once

#include "collector/serve/options.h"
#include "collector/serve/token.h"

enum {
    MOST_POSTS = 32
};

struct outcome {
    long status;          /* or 0 if there was no answer */
    uint64_t retry_after; /* seconds, or 0 */
    bool is_page;         /* the answer is HTML */
    char text[256];       /* what went wrong, or the start of the answer */
};

/* One request. Its libcurl handle is kept for the next. */
struct post {
    void *owner; /* or NULL while it is not under way */
    void *easy;
    struct curl_slist *headers;
    struct outcome outcome;
    char error[256];
};

struct http_client {
    const struct backend_options *options;
    struct token token;
    char *url;
    void *multi;
    struct post posts[MOST_POSTS];
    size_t under_way;
};

/* `name` is the option's. `path` is added to its URL, unless that ends with it. Reports errors. */
int http_client_open(struct http_client *client, const char *name,
                     const struct backend_options *options, const char *path, const char *ca_file);
void http_client_close(struct http_client *client);

/*
 * Returns false, and sends nothing, if MOST_POSTS are under way or the token file has no token. The
 * body must stay until http_client_next_done has returned `owner`, or the client is closed.
 */
bool http_client_start(struct http_client *client, const char *body, size_t size, void *owner);

/* Sends and receives what it can. */
void http_client_poll(struct http_client *client);

/* Returns the owner of a request that has ended, and sets its outcome; or NULL if none has. */
void *http_client_next_done(struct http_client *client, struct outcome *outcome);
