#include "collector/serve/backend.h"

#include <unistd.h>

#include "collector/util/fail.h"
#include "common/hash.h"

#define FIRST_BACKOFF_NS (250 * NS_PER_MS)
#define LONGEST_BACKOFF_NS (10 * NS_PER_S)
#define COMPLAINT_NS (60 * NS_PER_S)

enum {
    LONGEST_RETRY_AFTER_SECONDS = 60,
    MOST_STRIKES = 5,
    REQUESTS_PER_POLL = 8,
};

struct queued_body {
    TAILQ_ENTRY(queued_body) link;
    char *body;
    size_t size;
    unsigned strikes;     /* refusals while the server was taking other profiles */
    uint64_t sent_before; /* the backend's count at its last refusal */
};

void backend_init(struct backend *backend, const char *name, size_t most_bytes)
{
    *backend = (struct backend){
        .name = name, .most_bytes = most_bytes, .random = now_ns() ^ (uint64_t)getpid()};
    TAILQ_INIT(&backend->queue);
}

static void release(struct backend *backend, struct queued_body *queued)
{
    backend->count--;
    backend->bytes -= queued->size;
    free(queued->body);
    free(queued);
}

static struct queued_body *take_oldest(struct backend *backend)
{
    struct queued_body *queued = TAILQ_FIRST(&backend->queue);

    if (queued)
        TAILQ_REMOVE(&backend->queue, queued, link);
    return queued;
}

void backend_close(struct backend *backend)
{
    if (!backend->name)
        return;
    http_client_close(&backend->client);
    if (backend->count)
        say("%zu profiles were not sent to %s", backend->count, backend->name);
    if (backend->under_way)
        release(backend, backend->under_way);
    for (struct queued_body *queued = TAILQ_FIRST(&backend->queue), *next; queued; queued = next) {
        next = TAILQ_NEXT(queued, link);
        release(backend, queued);
    }
}

void backend_add(struct backend *backend, char *body, size_t size)
{
    if (size > backend->most_bytes) {
        backend->dropped[DROP_TOO_LARGE]++;
        free(body);
        return;
    }

    struct queued_body *queued = allocate(1, sizeof *queued);
    *queued = (struct queued_body){.body = body, .size = size, .sent_before = backend->sent};
    TAILQ_INSERT_TAIL(&backend->queue, queued, link);
    backend->count++;
    backend->bytes += size;
    while (backend->bytes > backend->most_bytes && (queued = take_oldest(backend))) {
        release(backend, queued);
        backend->dropped[DROP_QUEUE_FULL]++;
    }
}

static void complain(struct backend *backend, const struct outcome *outcome, const char *action)
{
    uint64_t now = now_ns();

    if (backend->complained_ns && now < backend->complained_ns + COMPLAINT_NS)
        return;
    backend->complained_ns = now;
    if (outcome->status)
        say("%s answered %ld: %.*s; %s", backend->name, outcome->status,
            (int)strcspn(outcome->text, "\r\n"), outcome->text, action);
    else
        say("cannot reach %s: %s; %s", backend->name, outcome->text, action);
}

/* At random, so that a fleet does not come back all at once. */
static void back_off(struct backend *backend, const struct outcome *outcome)
{
    uint64_t asked_ns = MIN(outcome->retry_after, LONGEST_RETRY_AFTER_SECONDS) * NS_PER_S;

    backend->backoff_ns = CLAMP(2 * backend->backoff_ns, FIRST_BACKOFF_NS, LONGEST_BACKOFF_NS);

    uint64_t half = backend->backoff_ns / 2, wait_ns = half + random_next(&backend->random) % half;
    backend->next_attempt_ns = now_ns() + MAX(wait_ns, asked_ns);
}

/*
 * A 429 or a 500 may be about the server or about this profile, and then it never clears. So the
 * profile lets the others go first, and is given up if they get through and it still does not.
 */
static void settle(struct backend *backend, struct queued_body *queued,
                   const struct outcome *outcome)
{
    long status = outcome->status;
    bool is_suspect = status == 429 || status == 500;

    if (status >= 200 && status < 300) {
        backend->sent++;
        backend->backoff_ns = 0;
        release(backend, queued);
        return;
    }
    queued->strikes += is_suspect && backend->sent != queued->sent_before;
    queued->sent_before = backend->sent;
    if ((status && status < 500 && status != 408 && !is_suspect) ||
        queued->strikes == MOST_STRIKES) {
        complain(backend, outcome, "the profile is dropped");
        backend->dropped[DROP_REJECTED]++;
        release(backend, queued);
        return;
    }
    complain(backend, outcome, "profiles are queued, and will be sent again");
    backend->retries++;
    back_off(backend, outcome);
    if (is_suspect)
        TAILQ_INSERT_TAIL(&backend->queue, queued, link);
    else
        TAILQ_INSERT_HEAD(&backend->queue, queued, link);
}

void backend_poll(struct backend *backend)
{
    for (int i = 0; i < REQUESTS_PER_POLL && backend->count; i++) {
        if (!backend->under_way) {
            if (now_ns() < backend->next_attempt_ns || !(backend->under_way = take_oldest(backend)))
                return;
            http_client_start(&backend->client, backend->under_way->body, backend->under_way->size);
        }

        const struct outcome *outcome = http_client_poll(&backend->client);
        if (!outcome)
            return;
        settle(backend, backend->under_way, outcome);
        backend->under_way = NULL;
    }
}
