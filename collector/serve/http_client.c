#include "collector/serve/http_client.h"

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>
#include <unistd.h>

#include "collector/serve/dynamic.h"
#include "collector/util/fail.h"

#define QUICK_EXIT ((CURLoption)322) /* CURLOPT_QUICK_EXIT, which is new in libcurl 7.87 */

enum {
    CONNECT_SECONDS = 5,
    REQUEST_SECONDS = 30,
    MOST_ANSWER_BYTES = 1 << 20,
    ROUNDS = 32,
};

#define FUNCTIONS(X)                                                                               \
    X(global_init)                                                                                 \
    X(global_cleanup)                                                                              \
    X(easy_init)                                                                                   \
    X(easy_setopt)                                                                                 \
    X(easy_getinfo)                                                                                \
    X(easy_strerror)                                                                               \
    X(easy_cleanup)                                                                                \
    X(multi_init)                                                                                  \
    X(multi_setopt)                                                                                \
    X(multi_add_handle)                                                                            \
    X(multi_remove_handle)                                                                         \
    X(multi_perform)                                                                               \
    X(multi_wait)                                                                                  \
    X(multi_info_read)                                                                             \
    X(multi_cleanup)                                                                               \
    X(slist_append)                                                                                \
    X(slist_free_all)                                                                              \
    X(url)                                                                                         \
    X(url_set)                                                                                     \
    X(url_cleanup)

static struct {
#define POINTER(name) __typeof__(curl_##name) *(name);
    FUNCTIONS(POINTER)
} curl;

_Static_assert(sizeof((struct post *)0)->error >= CURL_ERROR_SIZE, "libcurl fills it");

static bool starts_with(const char *text, const char *start)
{
    return strncasecmp(text, start, strlen(start)) == 0;
}

/* The URL is not repeated in an error until it is known to hold no password. */
static int check_url(const char *name, const char *url)
{
    if (strchr(url, '@'))
        return fail(-EINVAL, "--%s: a URL must not hold a user or a password; use --%s-token-file",
                    name, name);

    CURLU *parsed = curl.url();
    bool is_valid = (starts_with(url, "http://") || starts_with(url, "https://")) &&
                    !strpbrk(url, "?# ") &&
                    curl.url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK;
    curl.url_cleanup(parsed);
    return is_valid
               ? 0
               : fail(-EINVAL, "--%s \"%s\": expected a URL such as https://HOST:PORT", name, url);
}

static int check(const char *name, const struct backend_options *options, const char *ca_file)
{
    const char *url = options->url;

    for (const char *at = options->tenant; at && *at; at++)
        if (*at <= ' ' || *at > '~')
            return fail(-EINVAL, "--%s-tenant must be one word of printable ASCII", name);
    if (options->user && !options->token_file)
        return fail(-EINVAL, "--%s-user needs --%s-token-file, for the password", name, name);
    if (ca_file && access(ca_file, R_OK))
        return fail(-errno, "cannot read --push-ca %s: %s", ca_file, strerror(errno));
    if (options->token_file && starts_with(url, "http://") && !starts_with(url, "http://127.") &&
        !starts_with(url, "http://localhost") && !starts_with(url, "http://[::1]"))
        say("warning: the token for --%s will cross the network in the clear; use https", name);
    return 0;
}

static size_t take_answer(char *data, size_t size, size_t count, void *context)
{
    struct outcome *outcome = context;
    char *text = outcome->text;
    size_t used = strlen(text), taken = MIN(size * count, sizeof outcome->text - 1 - used);

    *(char *)mempcpy(text + used, data, taken) = '\0';
    return size * count;
}

static char *join_url(const char *base, const char *path)
{
    size_t length = strlen(base);

    while (base[length - 1] == '/')
        length--;
    if (length > strlen(path) && strncmp(base + length - strlen(path), path, strlen(path)) == 0)
        length -= strlen(path);
    return format_text("%.*s%s", (int)length, base, path);
}

/* Certificates are checked and redirections are not followed, as is libcurl's default. */
static void configure(struct post *post, const char *url, const char *ca_file)
{
    curl.easy_setopt(post->easy, CURLOPT_URL, url);
    curl.easy_setopt(post->easy, CURLOPT_PRIVATE, post);
    curl.easy_setopt(post->easy, CURLOPT_USERAGENT, "gputap/" GPUTAP_VERSION);
    curl.easy_setopt(post->easy, CURLOPT_NOSIGNAL, 1L);
    /* Without this option, a timeout during a name's lookup waits for that to end. */
    if (curl.easy_setopt(post->easy, QUICK_EXIT, 1L) == CURLE_OK)
        curl.easy_setopt(post->easy, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl.easy_setopt(post->easy, CURLOPT_TIMEOUT, (long)REQUEST_SECONDS);
    curl.easy_setopt(post->easy, CURLOPT_MAXFILESIZE, (long)MOST_ANSWER_BYTES);
    curl.easy_setopt(post->easy, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    curl.easy_setopt(post->easy, CURLOPT_ERRORBUFFER, post->error);
    curl.easy_setopt(post->easy, CURLOPT_WRITEFUNCTION, take_answer);
    curl.easy_setopt(post->easy, CURLOPT_WRITEDATA, &post->outcome);
    if (ca_file) {
        curl.easy_setopt(post->easy, CURLOPT_CAINFO, ca_file);
        curl.easy_setopt(post->easy, CURLOPT_CAPATH, NULL);
    }
}

int http_client_open(struct http_client *client, const char *name,
                     const struct backend_options *options, const char *path, const char *ca_file)
{
#define IMPORT(name) {"curl_" #name, &curl.name},
    static const struct import imports[] = {FUNCTIONS(IMPORT)};
    int error = dynamic_load("libcurl.so.4", "libcurl4", imports, COUNT_OF(imports));

    client->options = options;
    error = error ?: check_url(name, options->url);
    error = error ?: check(name, options, ca_file);
    error = error ?: token_open(&client->token, options->token_file, "profiles wait in the queue");
    if (error)
        return error;
    if (curl.global_init(CURL_GLOBAL_DEFAULT) || !(client->multi = curl.multi_init()))
        return fail(-ENOMEM, "cannot start libcurl");
    /* By default libcurl closes idle connections, and each interval would pay for new ones. */
    curl.multi_setopt(client->multi, CURLMOPT_MAXCONNECTS, (long)MOST_POSTS);
    client->url = join_url(options->url, path);
    for (struct post *post = client->posts; post < client->posts + MOST_POSTS; post++) {
        if (!(post->easy = curl.easy_init()))
            return fail(-ENOMEM, "cannot start libcurl");
        configure(post, client->url, ca_file);
    }
    return 0;
}

void http_client_close(struct http_client *client)
{
    if (!client->multi)
        return;
    for (struct post *post = client->posts; post < client->posts + MOST_POSTS; post++) {
        if (post->owner)
            curl.multi_remove_handle(client->multi, post->easy);
        curl.easy_cleanup(post->easy);
        curl.slist_free_all(post->headers);
    }
    curl.multi_cleanup(client->multi);
    curl.global_cleanup();
    free(client->url);
    client->multi = NULL;
}

static void add_header(struct post *post, const char *start, const char *rest)
{
    char *line = format_text("%s%s", start, rest);

    post->headers = curl.slist_append(post->headers, line) ?: post->headers;
    free(line);
}

static void set_headers(struct post *post, const struct backend_options *options, const char *token)
{
    curl.slist_free_all(post->headers);
    post->headers = NULL;
    add_header(post, "Content-Type: ", "application/json");
    add_header(post, "Expect:", "");
    if (options->tenant)
        add_header(post, "X-Scope-OrgID: ", options->tenant);
    if (options->user) {
        curl.easy_setopt(post->easy, CURLOPT_USERNAME, options->user);
        curl.easy_setopt(post->easy, CURLOPT_PASSWORD, token);
    } else if (options->token_file) {
        add_header(post, "Authorization: Bearer ", token);
    }
    curl.easy_setopt(post->easy, CURLOPT_HTTPHEADER, post->headers);
}

bool http_client_start(struct http_client *client, const char *body, size_t size, void *owner)
{
    const char *token = token_text(&client->token);
    struct post *post = client->posts;

    if (!token || client->under_way == MOST_POSTS)
        return false;
    while (post->owner)
        post++;
    set_headers(post, client->options, token);
    post->outcome = (struct outcome){0};
    post->error[0] = '\0';
    curl.easy_setopt(post->easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)size);
    curl.easy_setopt(post->easy, CURLOPT_POSTFIELDS, body);
    if (curl.multi_add_handle(client->multi, post->easy))
        return false;
    post->owner = owner;
    client->under_way++;
    return true;
}

void http_client_poll(struct http_client *client)
{
    int running = (int)client->under_way, ready = 1;

    for (int round = 0; round < ROUNDS && running && ready; round++)
        if (curl.multi_perform(client->multi, &running) ||
            curl.multi_wait(client->multi, NULL, 0, 0, &ready))
            break;
}

void *http_client_next_done(struct http_client *client, struct outcome *outcome)
{
    int left;
    const CURLMsg *message = curl.multi_info_read(client->multi, &left);
    struct post *post = NULL;
    const char *type = NULL;
    curl_off_t retry_after = 0;

    if (!message || message->msg != CURLMSG_DONE)
        return NULL;
    curl.easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &post);
    *outcome = post->outcome;

    /* A status stands even if the rest of the answer was cut off: the server has decided. */
    curl.easy_getinfo(post->easy, CURLINFO_RESPONSE_CODE, &outcome->status);
    curl.easy_getinfo(post->easy, CURLINFO_RETRY_AFTER, &retry_after);
    curl.easy_getinfo(post->easy, CURLINFO_CONTENT_TYPE, &type);
    outcome->retry_after = (uint64_t)MAX(retry_after, 0);
    outcome->is_page = type && starts_with(type, "text/html");
    if (outcome->status < 200) {
        outcome->status = 0;
        snprintf(outcome->text, sizeof outcome->text, "%s",
                 *post->error ? post->error : curl.easy_strerror(message->data.result));
    }

    void *owner = post->owner;
    curl.multi_remove_handle(client->multi, post->easy);
    post->owner = NULL;
    client->under_way--;
    return owner;
}
