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
    TAILQ_HEAD(, queued_body) queue; /* oldest first, with those that are under way */
    size_t count, bytes, most_bytes;

    size_t most_under_way; /* one more after each success, and half as many after a failure */
    uint64_t next_attempt_ns, backoff_ns, backed_off_ns, random;
    uint64_t said_retry_ns, said_drop_ns[DROP_CAUSES];
    uint64_t sent, retries, dropped[DROP_CAUSES];
};

/* The caller then opens the backend's client. */
void backend_init(struct backend *backend, const char *name, size_t most_bytes);

/* Says how many profiles were never sent. */
void backend_close(struct backend *backend);

/*
 * Takes the body. If there is no room, the oldest go. Bodies of one `series` are sent one at a
 * time, in order, and those of different series side by side.
 */
void backend_add(struct backend *backend, uint64_t series, char *body, size_t size);

/* Counts a profile that will never be sent, and says why, at most once a minute for each cause. */
void backend_drop(struct backend *backend, enum drop_cause cause, const char *why);

/* Does what it can without waiting. */
void backend_poll(struct backend *backend);
