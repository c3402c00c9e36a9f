/* gputap serve: one thread collects, answers and pushes, and nothing that it calls waits. */
#include <dirent.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "collector/commands/commands.h"
#include "collector/serve/look_back.h"
#include "collector/serve/pages.h"
#include "collector/util/fail.h"

/* Events cost less in larger batches. The ring buffer wakes us long before it is full. */
enum {
    IDLE_POLL_MS = 100,
    BUSY_POLL_MS = 20,
};

struct server {
    struct registry registry;
    struct store store;
    struct push push;
    struct http http;
    struct pages pages;
    struct session session;
    struct rotation rotation;
    struct look_back look_back;
};

static int check(const struct serve_options *options)
{
    DIR *logs = options->kubelet_logs ? opendir(options->kubelet_logs) : NULL;

    if (options->kubelet_logs && !logs)
        return fail(-EINVAL, "cannot read --kubelet-logs %s: %s", options->kubelet_logs,
                    strerror(errno));
    if (logs)
        closedir(logs);
    if (options->store_bytes && !options->store)
        return fail(-EINVAL, "--store-size needs --store DIR");
    if (options->rotate_seconds && (options->rotate_seconds < 2 || options->rotate_seconds > 3600))
        return fail(-EINVAL, "--rotate must be from 2s to 1h");
    return 0;
}

/* Everything that can be wrong is found before any process is woken. */
static int prepare(struct server *server, const struct serve_options *options)
{
    const char *store = options->store && *options->store ? options->store : NULL;
    int error = check(options) ?: registry_init(&server->registry, options);

    server->pages = (struct pages){
        .rotation = &server->rotation, .targets = &server->session.targets, .push = &server->push};
    server->http.handler = pages_answer;
    server->http.context = &server->pages;
    error = error ?: look_back_init(&server->look_back, options);
    error = error ?: push_open(&server->push, options);
    error = error ?: store_open(&server->store, store, options->store_bytes);
    return error
               ?: http_open(&server->http, options->listen ?: DEFAULT_LISTEN, options->token_file);
}

/* Makes the session's wait end for a client too. Returns a descriptor to close, or -1. */
static int wake_for_clients(struct session *session, const struct http *http)
{
    struct epoll_event readable = {.events = EPOLLIN};
    int both = epoll_create1(EPOLL_CLOEXEC);

    if (both >= 0 && !epoll_ctl(both, EPOLL_CTL_ADD, session->transport.descriptor, &readable) &&
        !epoll_ctl(both, EPOLL_CTL_ADD, http_descriptor(http), &readable))
        session->transport.descriptor = both;
    return both;
}

static void collect(struct server *server, const struct serve_options *options)
{
    struct session *session = &server->session;
    struct rotation *rotation = &server->rotation;
    int waker = wake_for_clients(session, &server->http);

    rotation_init(rotation, &server->registry, &server->store, options->rotate_seconds);
    push_start(&server->push, rotation);
    session_start(session, look_back_start(&server->look_back, session, rotation));
    if (!server->http.address.is_loopback && !options->token_file)
        say("warning: anyone who can reach this port can read every job's kernels and stacks; "
            "see --token-file");
    say("serving on http://%s", server->http.address.text);

    while (session_poll(session)) {
        rotation_poll(rotation);
        registry_poll(&server->registry);
        look_back_poll(&server->look_back);
        bool is_busy = push_poll(&server->push) || look_back_is_busy(&server->look_back) ||
                       session->stopping_since_ns || rotation_awaits_symbols(rotation);
        http_poll(&server->http);
        is_busy |= pages_poll(&server->pages);
        if (session->stopping_since_ns)
            session->is_settled = rotation_wind_down(rotation);
        session->transport.poll_ms = is_busy ? BUSY_POLL_MS : IDLE_POLL_MS;
    }
    pages_finish(&server->pages);
    http_close(&server->http);
    session_detach(session);
    look_back_finish(&server->look_back);
    rotation_finish(rotation);
    push_finish(&server->push);
    rotation_free(rotation);
    close(waker);
}

int run_serve(const struct arguments *arguments)
{
    struct server *server = allocate(1, sizeof *server);
    struct session_options options = arguments->session;
    int error = prepare(server, &arguments->serve);
    int code = error == -EINVAL ? EXIT_USAGE : EXIT_FAILURE;

    if (!error) {
        options.filter = registry_filter(&server->registry, &server->session.targets);
        error = session_open(&server->session, &options);
        if (!error)
            collect(server, &arguments->serve);
        code = session_close(&server->session, error);
    }
    http_close(&server->http);
    push_close(&server->push);
    store_close(&server->store);
    registry_free(&server->registry);
    free(server);
    return code;
}
