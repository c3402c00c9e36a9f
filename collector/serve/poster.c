#include "collector/serve/poster.h"

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>
#include <unistd.h>

#include "collector/serve/dynamic.h"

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

_Static_assert(sizeof((struct poster *)0)->error >= CURL_ERROR_SIZE, "libcurl fills it");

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
    struct poster *poster = context;
    char *text = poster->outcome.text;
    size_t used = strlen(text), taken = MIN(size * count, sizeof poster->outcome.text - 1 - used);

    *(char *)mempcpy(text + used, data, taken) = '\0';
    return size * count;
}

/* Certificates are checked and redirections are not followed, as is libcurl's default. */
static void configure(struct poster *poster, const char *path, const char *ca_file)
{
    const char *base = poster->options->url;
    size_t length = strlen(base);

    while (base[length - 1] == '/')
        length--;
    if (length > strlen(path) && strncmp(base + length - strlen(path), path, strlen(path)) == 0)
        length -= strlen(path);

    char *url = format_text("%.*s%s", (int)length, base, path);
    curl.easy_setopt(poster->easy, CURLOPT_URL, url);
    free(url);
    curl.easy_setopt(poster->easy, CURLOPT_USERAGENT, "gputap/" GPUTAP_VERSION);
    curl.easy_setopt(poster->easy, CURLOPT_NOSIGNAL, 1L);
    /* Without this option, a timeout during a name's lookup waits for that to end. */
    if (curl.easy_setopt(poster->easy, QUICK_EXIT, 1L) == CURLE_OK)
        curl.easy_setopt(poster->easy, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl.easy_setopt(poster->easy, CURLOPT_TIMEOUT, (long)REQUEST_SECONDS);
    curl.easy_setopt(poster->easy, CURLOPT_MAXFILESIZE, (long)MOST_ANSWER_BYTES);
    curl.easy_setopt(poster->easy, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    curl.easy_setopt(poster->easy, CURLOPT_ERRORBUFFER, poster->error);
    curl.easy_setopt(poster->easy, CURLOPT_WRITEFUNCTION, take_answer);
    curl.easy_setopt(poster->easy, CURLOPT_WRITEDATA, poster);
    if (ca_file) {
        curl.easy_setopt(poster->easy, CURLOPT_CAINFO, ca_file);
        curl.easy_setopt(poster->easy, CURLOPT_CAPATH, NULL);
    }
}

int poster_open(struct poster *poster, const char *name, const struct backend_options *options,
                const char *path, const char *ca_file)
{
#define IMPORT(name) {"curl_" #name, &curl.name},
    static const struct import imports[] = {FUNCTIONS(IMPORT)};
    int error = dynamic_load("libcurl.so.4", "libcurl4", imports, COUNT_OF(imports));

    poster->options = options;
    error = error ?: check_url(name, options->url);
    error = error ?: check(name, options, ca_file);
    error = error ?: token_open(&poster->token, options->token_file);
    if (error)
        return error;
    if (curl.global_init(CURL_GLOBAL_DEFAULT) || !(poster->multi = curl.multi_init()) ||
        !(poster->easy = curl.easy_init()))
        return fail(-ENOMEM, "cannot start libcurl");
    configure(poster, path, ca_file);
    return 0;
}

void poster_close(struct poster *poster)
{
    if (!poster->multi)
        return;
    curl.multi_remove_handle(poster->multi, poster->easy);
    curl.easy_cleanup(poster->easy);
    curl.multi_cleanup(poster->multi);
    curl.slist_free_all(poster->headers);
    curl.global_cleanup();
    poster->multi = NULL;
}

static void add_header(struct poster *poster, const char *start, const char *rest)
{
    char *line = format_text("%s%s", start, rest);

    poster->headers = curl.slist_append(poster->headers, line) ?: poster->headers;
    free(line);
}

void poster_start(struct poster *poster, const char *body, size_t size)
{
    const struct backend_options *options = poster->options;

    curl.slist_free_all(poster->headers);
    poster->headers = NULL;
    add_header(poster, "Content-Type: ", "application/json");
    add_header(poster, "Expect:", "");
    if (options->tenant)
        add_header(poster, "X-Scope-OrgID: ", options->tenant);
    if (options->user) {
        curl.easy_setopt(poster->easy, CURLOPT_USERNAME, options->user);
        curl.easy_setopt(poster->easy, CURLOPT_PASSWORD, token_text(&poster->token));
    } else if (options->token_file) {
        add_header(poster, "Authorization: Bearer ", token_text(&poster->token));
    }
    poster->outcome = (struct outcome){0};
    poster->error[0] = '\0';
    curl.easy_setopt(poster->easy, CURLOPT_HTTPHEADER, poster->headers);
    curl.easy_setopt(poster->easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)size);
    curl.easy_setopt(poster->easy, CURLOPT_POSTFIELDS, body);
    curl.multi_add_handle(poster->multi, poster->easy);
}

const struct outcome *poster_poll(struct poster *poster)
{
    struct outcome *outcome = &poster->outcome;
    int running = 1, ready = 1, left;
    curl_off_t retry_after = 0;

    for (int round = 0; round < ROUNDS && running && ready; round++)
        if (curl.multi_perform(poster->multi, &running) ||
            curl.multi_wait(poster->multi, NULL, 0, 0, &ready))
            break;

    const CURLMsg *message = curl.multi_info_read(poster->multi, &left);
    if (!message || message->msg != CURLMSG_DONE)
        return NULL;

    /* A status stands even if the rest of the answer was cut off: the server has decided. */
    curl.easy_getinfo(poster->easy, CURLINFO_RESPONSE_CODE, &outcome->status);
    curl.easy_getinfo(poster->easy, CURLINFO_RETRY_AFTER, &retry_after);
    outcome->retry_after = (uint64_t)MAX(retry_after, 0);
    if (outcome->status < 200) {
        outcome->status = 0;
        snprintf(outcome->text, sizeof outcome->text, "%s",
                 *poster->error ? poster->error : curl.easy_strerror(message->data.result));
    }
    curl.multi_remove_handle(poster->multi, poster->easy);
    return outcome;
}
