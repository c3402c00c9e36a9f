/* An HTTP server on the collector's own thread: one bounded GET for each connection. */
#pragma once

#include "collector/serve/address.h"
#include "collector/serve/token.h"
#include "collector/util/vec.h"

#define PLAIN_TEXT "text/plain; charset=utf-8"
#define HEALTH_PATH "/healthz" /* the one that needs no token */

struct http_request;

/* It must either answer the request or hold it. */
typedef void http_handler(void *context, struct http_request *request, const char *path);

struct http {
    http_handler *handler;
    void *context;
    struct MHD_Daemon *daemon;
    struct address address;
    struct token token;
    VEC(struct http_request *) requests;
};

/* Set `handler` and `context` first. Reports its own errors. */
int http_open(struct http *http, const char *listen, const char *token_file);
void http_close(struct http *http); /* after every held request has its answer */

/* The descriptor becomes readable when http_poll has something to do. */
int http_descriptor(const struct http *http);

/* Does what it can without waiting. */
void http_poll(struct http *http);

const char *http_parameter(const struct http_request *request, const char *name); /* or NULL */
bool http_wants_html(const struct http_request *request); /* as a browser does */

/* The body is copied. The request must not be used afterwards. */
void http_answer(struct http_request *request, unsigned status, const char *type, const void *body,
                 size_t size);
void http_answer_text(struct http_request *request, unsigned status, const char *text);

/* Keeps the request open for a later answer. */
void http_hold(struct http_request *request);
bool http_client_has_left(const struct http_request *request);
