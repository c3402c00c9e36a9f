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

_Static_assert(sizeof((struct http_client *)0)->error >= CURL_ERROR_SIZE, "libcurl fills it");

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
    struct http_client *client = context;
    char *text = client->outcome.text;
    size_t used = strlen(text), taken = MIN(size * count, sizeof client->outcome.text - 1 - used);

    *(char *)mempcpy(text + used, data, taken) = '\0';
    return size * count;
}

/* Certificates are checked and redirections are not followed, as is libcurl's default. */
static void configure(struct http_client *client, const char *path, const char *ca_file)
{
    const char *base = client->options->url;
    size_t length = strlen(base);

    while (base[length - 1] == '/')
        length--;
    if (length > strlen(path) && strncmp(base + length - strlen(path), path, strlen(path)) == 0)
        length -= strlen(path);

    char *url = format_text("%.*s%s", (int)length, base, path);
    curl.easy_setopt(client->easy, CURLOPT_URL, url);
    free(url);
    curl.easy_setopt(client->easy, CURLOPT_USERAGENT, "gputap/" GPUTAP_VERSION);
    curl.easy_setopt(client->easy, CURLOPT_NOSIGNAL, 1L);
    /* Without this option, a timeout during a name's lookup waits for that to end. */
    if (curl.easy_setopt(client->easy, QUICK_EXIT, 1L) == CURLE_OK)
        curl.easy_setopt(client->easy, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl.easy_setopt(client->easy, CURLOPT_TIMEOUT, (long)REQUEST_SECONDS);
    curl.easy_setopt(client->easy, CURLOPT_MAXFILESIZE, (long)MOST_ANSWER_BYTES);
    curl.easy_setopt(client->easy, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    curl.easy_setopt(client->easy, CURLOPT_ERRORBUFFER, client->error);
    curl.easy_setopt(client->easy, CURLOPT_WRITEFUNCTION, take_answer);
    curl.easy_setopt(client->easy, CURLOPT_WRITEDATA, client);
    if (ca_file) {
        curl.easy_setopt(client->easy, CURLOPT_CAINFO, ca_file);
        curl.easy_setopt(client->easy, CURLOPT_CAPATH, NULL);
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
    error = error ?: token_open(&client->token, options->token_file);
    if (error)
        return error;
    if (curl.global_init(CURL_GLOBAL_DEFAULT) || !(client->multi = curl.multi_init()) ||
        !(client->easy = curl.easy_init()))
        return fail(-ENOMEM, "cannot start libcurl");
    configure(client, path, ca_file);
    return 0;
}

void http_client_close(struct http_client *client)
{
    if (!client->multi)
        return;
    curl.multi_remove_handle(client->multi, client->easy);
    curl.easy_cleanup(client->easy);
    curl.multi_cleanup(client->multi);
    curl.slist_free_all(client->headers);
    curl.global_cleanup();
    client->multi = NULL;
}

static void add_header(struct http_client *client, const char *start, const char *rest)
{
    char *line = format_text("%s%s", start, rest);

    client->headers = curl.slist_append(client->headers, line) ?: client->headers;
    free(line);
}

void http_client_start(struct http_client *client, const char *body, size_t size)
{
    const struct backend_options *options = client->options;

    curl.slist_free_all(client->headers);
    client->headers = NULL;
    add_header(client, "Content-Type: ", "application/json");
    add_header(client, "Expect:", "");
    if (options->tenant)
        add_header(client, "X-Scope-OrgID: ", options->tenant);
    if (options->user) {
        curl.easy_setopt(client->easy, CURLOPT_USERNAME, options->user);
        curl.easy_setopt(client->easy, CURLOPT_PASSWORD, token_text(&client->token));
    } else if (options->token_file) {
        add_header(client, "Authorization: Bearer ", token_text(&client->token));
    }
    client->outcome = (struct outcome){0};
    client->error[0] = '\0';
    curl.easy_setopt(client->easy, CURLOPT_HTTPHEADER, client->headers);
    curl.easy_setopt(client->easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)size);
    curl.easy_setopt(client->easy, CURLOPT_POSTFIELDS, body);
    curl.multi_add_handle(client->multi, client->easy);
}

const struct outcome *http_client_poll(struct http_client *client)
{
    struct outcome *outcome = &client->outcome;
    int running = 1, ready = 1, left;
    curl_off_t retry_after = 0;

    for (int round = 0; round < ROUNDS && running && ready; round++)
        if (curl.multi_perform(client->multi, &running) ||
            curl.multi_wait(client->multi, NULL, 0, 0, &ready))
            break;

    const CURLMsg *message = curl.multi_info_read(client->multi, &left);
    if (!message || message->msg != CURLMSG_DONE)
        return NULL;

    /* A status stands even if the rest of the answer was cut off: the server has decided. */
    curl.easy_getinfo(client->easy, CURLINFO_RESPONSE_CODE, &outcome->status);
    curl.easy_getinfo(client->easy, CURLINFO_RETRY_AFTER, &retry_after);
    outcome->retry_after = (uint64_t)MAX(retry_after, 0);
    if (outcome->status < 200) {
        outcome->status = 0;
        snprintf(outcome->text, sizeof outcome->text, "%s",
                 *client->error ? client->error : curl.easy_strerror(message->data.result));
    }
    curl.multi_remove_handle(client->multi, client->easy);
    return outcome;
}
