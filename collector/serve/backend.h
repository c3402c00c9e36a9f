/* The bounded queue of requests for one server, and what to do when the server refuses one. */
#pragma once

#include <sys/queue.h>

#include "collector/serve/http_client.h"

enum drop_cause {
    DROP_QUEUE_FULL,
    DROP_REJECTED,
    DROP_TOO_LARGE,
    DROP_CAUSES
};

struct backend {
    const char *name; /* or NULL if it is not in use */
    struct http_client client;
    TAILQ_HEAD(, queued_body) queue; /* oldest first */
    struct queued_body *under_way;   /* not in the queue, but counted with it */
    size_t count, bytes, most_bytes;

    uint64_t next_attempt_ns, backoff_ns, random;
    uint64_t complained_ns;
    uint64_t sent, retries, dropped[DROP_CAUSES];
};

/* The caller then opens the backend's client. */
void backend_init(struct backend *backend, const char *name, size_t most_bytes);

/* Says how many profiles were never sent. */
void backend_close(struct backend *backend);

/* Takes the body. If there is no room, the oldest go. */
void backend_add(struct backend *backend, char *body, size_t size);

/* Does what it can without waiting. */
void backend_poll(struct backend *backend);
