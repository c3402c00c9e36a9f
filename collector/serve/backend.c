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
    STARTS_PER_POLL = 8, /* each may cost the collecting thread a TLS handshake */
};

struct queued_body {
    TAILQ_ENTRY(queued_body) link;
    char *body;
    size_t size;
    uint64_t series;
    uint64_t started_ns;  /* or 0 while it is not under way */
    bool goes_alone;      /* so that the next refusal cannot be about too many requests at once */
    unsigned strikes;     /* refusals while the server was taking other profiles */
    uint64_t sent_before; /* the backend's count at its last refusal */
};

void backend_init(struct backend *backend, const char *name, size_t most_bytes)
{
    *backend = (struct backend){.name = name,
                                .most_bytes = most_bytes,
                                .most_under_way = 1,
                                .random = now_ns() ^ (uint64_t)getpid()};
    TAILQ_INIT(&backend->queue);
}

static void release(struct backend *backend, struct queued_body *queued)
{
    TAILQ_REMOVE(&backend->queue, queued, link);
    backend->count--;
    backend->bytes -= queued->size;
    free(queued->body);
    free(queued);
}

void backend_close(struct backend *backend)
{
    if (!backend->name)
        return;
    http_client_close(&backend->client);
    if (backend->count)
        say("%zu profiles were not sent to %s", backend->count, backend->name);
    for (struct queued_body *queued = TAILQ_FIRST(&backend->queue), *next; queued; queued = next) {
        next = TAILQ_NEXT(queued, link);
        release(backend, queued);
    }
}

static bool may_complain(uint64_t *last_ns)
{
    uint64_t now = now_ns();

    if (*last_ns && now < *last_ns + COMPLAINT_NS)
        return false;
    *last_ns = now;
    return true;
}

void backend_drop(struct backend *backend, enum drop_cause cause, const char *why)
{
    backend->dropped[cause]++;
    if (may_complain(&backend->said_drop_ns[cause]))
        say("a profile for %s is dropped: %s", backend->name, why);
}

void backend_add(struct backend *backend, uint64_t series, char *body, size_t size)
{
    if (size > backend->most_bytes) {
        backend_drop(backend, DROP_TOO_LARGE, "it is larger than --push-queue");
        free(body);
        return;
    }

    struct queued_body *queued = allocate(1, sizeof *queued), *next;
    *queued = (struct queued_body){
        .body = body, .size = size, .series = series, .sent_before = backend->sent};
    TAILQ_INSERT_TAIL(&backend->queue, queued, link);
    backend->count++;
    backend->bytes += size;
    for (queued = TAILQ_FIRST(&backend->queue); queued && backend->bytes > backend->most_bytes;
         queued = next) {
        next = TAILQ_NEXT(queued, link);
        if (queued->started_ns)
            continue;
        release(backend, queued);
        backend_drop(backend, DROP_QUEUE_FULL, "--push-queue is full, and the oldest go first");
    }
}

/* Both servers answer in JSON. Parca gives its web page, and a 200, for any path that it lacks. */
static bool is_from_the_api(const struct outcome *outcome)
{
    char first = outcome->text[strspn(outcome->text, " \t\r\n")];

    return first ? first == '{' : !outcome->is_page;
}

/* The caller frees the text. */
static char *describe(const struct backend *backend, const struct outcome *outcome)
{
    const char *name = backend->name;
    long status = outcome->status;
    int length = (int)strcspn(outcome->text, "\r\n");

    if (!status)
        return format_text("cannot reach %s: %s", name, outcome->text);
    if (status >= 400 && status != 404 && status != 405)
        return format_text("%s answered %ld: %.*s", name, status, length, outcome->text);

    char *quoted = format_text("\"%.*s\"", length, outcome->text);
    char *text = format_text(
        "%s answered %ld with %s, so %s is not its API: check the path in --%s", name, status,
        status / 100 == 3  ? "a redirection"
        : outcome->is_page ? "a web page"
                           : quoted,
        backend->client.url, name);
    free(quoted);
    return text;
}

/*
 * The pause is random, so that a fleet does not come back all at once. Requests that were under
 * way together double it once.
 */
static void back_off(struct backend *backend, uint64_t started_ns, const struct outcome *outcome)
{
    uint64_t asked_ns = MIN(outcome->retry_after, LONGEST_RETRY_AFTER_SECONDS) * NS_PER_S;
    uint64_t now = now_ns(), wait_ns = 0;

    if (started_ns > backend->backed_off_ns) {
        backend->backed_off_ns = now;
        backend->backoff_ns = CLAMP(2 * backend->backoff_ns, FIRST_BACKOFF_NS, LONGEST_BACKOFF_NS);

        uint64_t half = backend->backoff_ns / 2;
        wait_ns = half + random_next(&backend->random) % half;
    }
    backend->next_attempt_ns = MAX(backend->next_attempt_ns, now + MAX(wait_ns, asked_ns));
    backend->most_under_way = MAX(backend->most_under_way / 2, 1);
}

/*
 * A 429 or a 500 may be about the server or about this profile, and then it never clears. So the
 * profile lets the others go first, and is given up if they get through and it still does not.
 */
static void settle_failure(struct backend *backend, struct queued_body *queued,
                           const struct outcome *outcome)
{
    long status = outcome->status;
    bool is_suspect = status == 429 || status == 500;
    char *why = describe(backend, outcome);

    queued->strikes += is_suspect && backend->sent != queued->sent_before;
    queued->sent_before = backend->sent;
    if ((status && status < 500 && status != 408 && !is_suspect) ||
        queued->strikes == MOST_STRIKES) {
        backend_drop(backend, DROP_REJECTED, why);
        release(backend, queued);
    } else {
        if (may_complain(&backend->said_retry_ns))
            say("%s; profiles are queued, and will be sent again", why);
        backend->retries++;
        back_off(backend, queued->started_ns, outcome);
        queued->started_ns = 0;
        queued->goes_alone = queued->strikes > 0;
        if (is_suspect) {
            TAILQ_REMOVE(&backend->queue, queued, link);
            TAILQ_INSERT_TAIL(&backend->queue, queued, link);
        }
    }
    free(why);
}

static void settle(struct backend *backend, struct queued_body *queued,
                   const struct outcome *outcome)
{
    if (outcome->status / 100 != 2 || !is_from_the_api(outcome)) {
        settle_failure(backend, queued, outcome);
        return;
    }
    backend->sent++;
    backend->backoff_ns = 0;
    backend->most_under_way = MIN(backend->most_under_way + 1, MOST_POSTS);
    release(backend, queued);
}

static bool must_wait(const struct backend *backend, const struct queued_body *queued)
{
    size_t left = backend->client.under_way;

    for (const struct post *post = backend->client.posts; left; post++) {
        const struct queued_body *other = post->owner;

        if (other && (other->series == queued->series || other->goes_alone))
            return true;
        left -= other != NULL;
    }
    return false;
}

/* Returns how many it started. */
static int start_requests(struct backend *backend, int most)
{
    struct http_client *client = &backend->client;
    int started = 0;

    if (now_ns() < backend->next_attempt_ns)
        return 0;
    for (struct queued_body *queued = TAILQ_FIRST(&backend->queue); queued && started < most;
         queued = TAILQ_NEXT(queued, link)) {
        if (client->under_way >= backend->most_under_way ||
            (queued->goes_alone && client->under_way))
            break;
        if (must_wait(backend, queued))
            continue;
        if (!http_client_start(client, queued->body, queued->size, queued))
            break;
        queued->started_ns = now_ns();
        started++;
    }
    return started;
}

void backend_poll(struct backend *backend)
{
    int starts_left = STARTS_PER_POLL;

    for (bool any_ended = true; any_ended && backend->count;) {
        struct outcome outcome;

        starts_left -= start_requests(backend, starts_left);
        http_client_poll(&backend->client);
        any_ended = false;
        for (void *ended; (ended = http_client_next_done(&backend->client, &outcome));) {
            settle(backend, ended, &outcome);
            any_ended = true;
        }
    }
}
