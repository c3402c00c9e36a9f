#include "collector/serve/http.h"

#include <microhttpd.h>
#include <poll.h>
#include <unistd.h>

#include "collector/serve/dynamic.h"
#include "collector/util/fail.h"

#define ASK_PATIENCE_NS (5 * NS_PER_S)
#define READ_PATIENCE_NS (60 * NS_PER_S)

enum {
    MOST_CONNECTIONS = 64,
    REQUEST_BYTES = 32 << 10,
    UNSENT_BYTES = 64 << 20, /* of all answers; past it, large ones are refused */
    SMALL_ANSWER_BYTES = 4096,
    ROUNDS = 32,
};

#define FUNCTIONS(X)                                                                               \
    X(start_daemon)                                                                                \
    X(stop_daemon)                                                                                 \
    X(run)                                                                                         \
    X(get_timeout)                                                                                 \
    X(get_daemon_info)                                                                             \
    X(get_connection_info)                                                                         \
    X(lookup_connection_value)                                                                     \
    X(basic_auth_get_username_password)                                                            \
    X(free)                                                                                        \
    X(create_response_from_buffer)                                                                 \
    X(add_response_header)                                                                         \
    X(queue_response)                                                                              \
    X(destroy_response)                                                                            \
    X(suspend_connection)                                                                          \
    X(resume_connection)

static struct {
#define POINTER(name) __typeof__(MHD_##name) *(name);
    FUNCTIONS(POINTER)
} mhd;

struct http_request {
    struct http *http;
    struct MHD_Connection *connection;
    int socket;
    uint64_t deadline_ns; /* or 0 while it is held */
    bool is_held;
    struct MHD_Response *response; /* or NULL, if there was no memory for it */
    unsigned status;               /* or 0 before the answer */
    size_t bytes;
};

const char *http_parameter(const struct http_request *request, const char *name)
{
    return mhd.lookup_connection_value(request->connection, MHD_GET_ARGUMENT_KIND, name);
}

static size_t unsent_bytes(const struct http *http)
{
    size_t bytes = 0;

    vec_each (request, &http->requests)
        bytes += (*request)->bytes;
    return bytes;
}

void http_answer(struct http_request *request, unsigned status, const char *type, const void *body,
                 size_t size)
{
    if (size > SMALL_ANSWER_BYTES && unsent_bytes(request->http) > UNSENT_BYTES) {
        status = MHD_HTTP_SERVICE_UNAVAILABLE;
        type = PLAIN_TEXT;
        body = "too many answers are still being read\n";
        size = strlen(body);
    }

    struct MHD_Response *response =
        mhd.create_response_from_buffer(size, (void *)body, MHD_RESPMEM_MUST_COPY);
    if (response) {
        mhd.add_response_header(response, "Content-Type", type);
        mhd.add_response_header(response, "X-Content-Type-Options", "nosniff");
        mhd.add_response_header(response, "Cache-Control", "no-store");
        mhd.add_response_header(response, "Connection", "close");
        if (status == MHD_HTTP_UNAUTHORIZED) /* which makes a browser ask */
            mhd.add_response_header(response, "WWW-Authenticate", "Basic realm=\"gputap\"");
        if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
            mhd.add_response_header(response, "Allow", "GET, HEAD");
    }
    request->response = response;
    request->status = status;
    request->bytes = size;
    request->deadline_ns = now_ns() + READ_PATIENCE_NS;
    if (request->is_held)
        mhd.resume_connection(request->connection);
    request->is_held = false;
}

void http_answer_text(struct http_request *request, unsigned status, const char *text)
{
    http_answer(request, status, PLAIN_TEXT, text, strlen(text));
}

void http_hold(struct http_request *request)
{
    request->is_held = true;
    request->deadline_ns = 0;
    mhd.suspend_connection(request->connection);
}

bool http_client_has_left(const struct http_request *request)
{
    return poll(&(struct pollfd){request->socket, POLLRDHUP, 0}, 1, 0) > 0;
}

static const char *header(const struct http_request *request, const char *name)
{
    return mhd.lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

bool http_wants_html(const struct http_request *request)
{
    return strstr(header(request, "Accept") ?: "", "text/html");
}

static bool has_token(const struct http_request *request)
{
    static const char scheme[] = "Bearer ";
    const char *offer = header(request, "Authorization") ?: "";
    struct token *token = &request->http->token;
    char *password = NULL;

    if (strncasecmp(offer, scheme, strlen(scheme)) == 0)
        return token_matches(token, offer + strlen(scheme));

    char *user = mhd.basic_auth_get_username_password(request->connection, &password);
    bool matches = password && token_matches(token, password);
    mhd.free(user);
    mhd.free(password);
    return matches;
}

/* Without a token, a web page could read a loopback port through a DNS name of its own. */
static void screen(struct http_request *request, const char *method, const char *path)
{
    struct http *http = request->http;
    const char *host = header(request, "Host");
    bool is_public = strcmp(path, HEALTH_PATH) == 0;

    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
        http_answer_text(request, MHD_HTTP_METHOD_NOT_ALLOWED, "only GET and HEAD are allowed\n");
    else if (!is_public && http->token.path && !has_token(request))
        http_answer_text(request, MHD_HTTP_UNAUTHORIZED,
                         "give the token of --token-file, as a bearer token or a password\n");
    else if (!is_public && !http->token.path && http->address.is_loopback && host &&
             !is_local_host_header(host))
        http_answer_text(request, MHD_HTTP_FORBIDDEN,
                         "ask for localhost or an IP address, or start gputap with --token-file\n");
    else if (!http->handler)
        http_answer_text(request, MHD_HTTP_SERVICE_UNAVAILABLE, "the collector is stopping\n");
    else
        http->handler(http->context, request, path);
}

/* It answers as soon as the headers are in, so no body is ever read. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *body, size_t *body_size, void **state)
{
    struct http_request *request =
        mhd.get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;

    (void)context, (void)version, (void)body, (void)body_size, (void)state;
    if (!request->status && !request->is_held)
        screen(request, method, path);
    if (request->is_held)
        return MHD_YES;
    return request->response ? mhd.queue_response(connection, request->status, request->response)
                             : MHD_NO;
}

static void on_connection(void *context, struct MHD_Connection *connection, void **own,
                          enum MHD_ConnectionNotificationCode what)
{
    struct http *http = context;
    struct http_request *request = *own;
    size_t kept = 0;

    if (what == MHD_CONNECTION_NOTIFY_STARTED) {
        *own = request = allocate(1, sizeof *request);
        *request = (struct http_request){
            .http = http,
            .connection = connection,
            .socket =
                mhd.get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
            .deadline_ns = now_ns() + ASK_PATIENCE_NS};
        vec_push(&http->requests, request);
        return;
    }
    vec_each (each, &http->requests)
        if (*each != request)
            http->requests.at[kept++] = *each;
    http->requests.count = kept;
    if (request && request->response)
        mhd.destroy_response(request->response);
    free(request);
}

int http_open(struct http *http, const char *listen, const char *token_file)
{
#define IMPORT(name) {"MHD_" #name, &mhd.name},
    static const struct import imports[] = {FUNCTIONS(IMPORT)};
    int error =
        token_open(&http->token, token_file, "only " HEALTH_PATH " is answered")
            ?: dynamic_load("libmicrohttpd.so.12", "libmicrohttpd12", imports, COUNT_OF(imports));
    int socket = error ?: address_listen(&http->address, listen);

    if (socket < 0)
        return socket;
    http->daemon = mhd.start_daemon(
        MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, on_request, http,
        MHD_OPTION_LISTEN_SOCKET, socket, MHD_OPTION_CONNECTION_LIMIT, (unsigned)MOST_CONNECTIONS,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)REQUEST_BYTES, MHD_OPTION_NOTIFY_CONNECTION,
        on_connection, http, MHD_OPTION_END);
    return http->daemon ? 0 : fail(-EIO, "cannot start the HTTP server on %s", listen);
}

int http_descriptor(const struct http *http)
{
    return mhd.get_daemon_info(http->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
}

static bool has_work(const struct http *http)
{
    MHD_UNSIGNED_LONG_LONG wait_ms;

    return (mhd.get_timeout(http->daemon, &wait_ms) == MHD_YES && !wait_ms) ||
           poll(&(struct pollfd){http_descriptor(http), POLLIN, 0}, 1, 0) > 0;
}

/* The library's own timeout is for silence, which a client that sends a byte at a time avoids. */
void http_poll(struct http *http)
{
    uint64_t now = now_ns();

    vec_each (request, &http->requests)
        if ((*request)->deadline_ns && now > (*request)->deadline_ns)
            shutdown((*request)->socket, SHUT_RDWR);
    mhd.run(http->daemon);
    for (int round = 0; round < ROUNDS && http->requests.count && has_work(http); round++)
        mhd.run(http->daemon);
}

void http_close(struct http *http)
{
    http->handler = NULL;
    if (http->daemon) {
        http_poll(http);
        mhd.stop_daemon(http->daemon);
    }
    http->daemon = NULL;
    vec_free(&http->requests);
}
