#include "collector/serve/push.h"

#include "collector/util/fail.h"
#include "common/hash.h"

#define DEFAULT_SECONDS 10
#define DEFAULT_QUEUE_BYTES 32e6
#define LEAST_QUEUE_BYTES 2e3 /* a profile of a few kernels */
#define FINISH_PATIENCE_NS (3 * NS_PER_S)

static const struct {
    const char *name, *path;
    size_t most_bytes; /* of a profile before compression, by the server's defaults */
} kinds[BACKEND_KINDS] = {
    {"parca", "/api/profiles/writeraw", 32 << 20},
    {"pyroscope", "/push.v1.PusherService/Push", 2 << 20},
};

int push_open(struct push *push, const struct serve_options *options)
{
    const struct backend_options *given[BACKEND_KINDS] = {&options->parca, &options->pyroscope};
    double seconds = options->push_seconds ?: DEFAULT_SECONDS;

    if (seconds < 1 || seconds > 600)
        return fail(-EINVAL, "--push-interval must be from 1s to 10m");
    if (options->queue_bytes && options->queue_bytes < LEAST_QUEUE_BYTES)
        return fail(-EINVAL,
                    "--push-queue of %.0f bytes has no room for a profile; give a unit, as in 32MB",
                    options->queue_bytes);
    push->interval_ns = (uint64_t)(seconds * 1e9);

    int error = fixed_labels_init(&push->fixed, &options->labels);
    for (enum backend_kind kind = 0; kind < BACKEND_KINDS && !error; kind++) {
        const struct backend_options *own = given[kind];
        struct backend *backend = &push->backends[kind];

        if (!own->url && (own->token_file || own->user || own->tenant))
            return fail(-EINVAL, "a token, user or tenant for %s needs --%s URL", kinds[kind].name,
                        kinds[kind].name);
        if (!own->url || !*own->url)
            continue;
        backend_init(backend, kinds[kind].name,
                     (size_t)(options->queue_bytes ?: DEFAULT_QUEUE_BYTES));
        error = http_client_open(&backend->client, backend->name, own, kinds[kind].path,
                                 options->push_ca);
    }
    return error;
}

void push_start(struct push *push, struct rotation *rotation)
{
    if (!push->backends[BACKEND_PARCA].name && !push->backends[BACKEND_PYROSCOPE].name)
        return;
    push->rotation = rotation;
    rotation_open_delta(rotation, &push->delta, true);
}

static void queue_part(struct push *push, struct delta_part *part, uint64_t start_unix_ns)
{
    struct bytes gzipped = {0};
    size_t bytes = pprof_pack(&part->pprof, start_unix_ns, push->delta.duration_ns, &gzipped);

    for (enum backend_kind kind = 0; kind < BACKEND_KINDS; kind++) {
        struct backend *backend = &push->backends[kind];
        char *body;
        size_t size;

        if (!backend->name)
            continue;
        if (!bytes || bytes > kinds[kind].most_bytes) {
            backend_drop(backend, DROP_TOO_LARGE, "it is larger than the server takes");
            continue;
        }

        FILE *out = open_text(&body, &size);
        push_body_write(out, kind, &push->fixed, &part->labels, &gzipped);
        close_text(out);
        backend_add(backend, hash_bytes(&part->labels, sizeof part->labels, 0), body, size);
    }
    vec_free(&gzipped);
}

/* Parts of one process start a millisecond apart, or a server might take them for repeats. */
static void queue_delta(struct push *push)
{
    struct delta *delta = &push->delta;
    struct table earlier = {.value_size = sizeof(uint64_t)};

    rotation_close_delta(push->rotation, delta);
    vec_each (part, &delta->parts) {
        uint64_t *count = table_get(&earlier, &part->labels, sizeof part->labels);
        queue_part(push, part, delta->start_unix_ns + (*count)++ * NS_PER_MS);
    }
    table_free(&earlier);
    delta_free(delta);
}

static bool tend_backends(struct push *push)
{
    bool is_busy = false;

    for (enum backend_kind kind = 0; kind < BACKEND_KINDS; kind++) {
        backend_poll(&push->backends[kind]);
        is_busy |= push->backends[kind].count > 0;
    }
    return is_busy;
}

bool push_poll(struct push *push)
{
    if (push->rotation && now_ns() >= push->delta.start_ns + push->interval_ns) {
        rotation_aggregate(push->rotation);
        queue_delta(push);
        rotation_open_delta(push->rotation, &push->delta, true);
    }
    tend_backends(push);
    return push->backends[BACKEND_PARCA].client.under_way ||
           push->backends[BACKEND_PYROSCOPE].client.under_way;
}

void push_finish(struct push *push)
{
    uint64_t deadline_ns = now_ns() + FINISH_PATIENCE_NS;

    if (!push->rotation)
        return;
    queue_delta(push);
    push->rotation = NULL;
    for (enum backend_kind kind = 0; kind < BACKEND_KINDS; kind++)
        push->backends[kind].next_attempt_ns = 0;
    while (tend_backends(push) && now_ns() < deadline_ns)
        sleep_ns(NS_PER_MS);
}

void push_close(struct push *push)
{
    for (enum backend_kind kind = 0; kind < BACKEND_KINDS; kind++)
        backend_close(&push->backends[kind]);
    fixed_labels_free(&push->fixed);
}
