#include "collector/serve/address.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "collector/util/alloc.h"
#include "collector/util/async_close.h"
#include "collector/util/fail.h"
#include "collector/util/prefix.h"

enum {
    BACKLOG = 128,
    BIND_ATTEMPTS = 50,
};

static int resolve(const char *wanted, struct addrinfo **found)
{
    const char *colon = strrchr(wanted, ':'), *port = colon ? colon + 1 : "";
    int length = colon ? (int)(colon - wanted) : 0;
    bool has_brackets = length > 2 && *wanted == '[' && colon[-1] == ']';
    struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};

    if (!*port || port[strspn(port, "0123456789")] || strtoul(port, NULL, 10) > UINT16_MAX ||
        (!has_brackets && memchr(wanted, ':', (size_t)length)))
        return fail(-EINVAL,
                    "--listen \"%s\": expected HOST:PORT or [IPV6]:PORT, with a port up "
                    "to 65535",
                    wanted);

    char *host = format_text("%.*s", length - 2 * has_brackets, wanted + has_brackets);
    int error = getaddrinfo(*host ? host : "0.0.0.0", port, &hints, found);
    free(host);
    return error ? fail(-EADDRNOTAVAIL, "cannot listen on %s: %s", wanted, gai_strerror(error)) : 0;
}

/* A collector that has been killed takes a moment to let go of its port. */
static int bind_patiently(int socket, const struct addrinfo *where)
{
    for (int attempt = 0; bind(socket, where->ai_addr, where->ai_addrlen); attempt++) {
        if (errno != EADDRINUSE || attempt == BIND_ATTEMPTS)
            return -errno;
        sleep_ns(20 * NS_PER_MS);
    }
    return listen(socket, BACKLOG) ? -errno : 0;
}

static int open_socket(const struct addrinfo *where)
{
    int fd = socket(where->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return -errno;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));

    int error = bind_patiently(fd, where);
    if (error)
        close(fd);
    return error ?: release_first_at_death(fd);
}

static void describe(struct address *address, int socket)
{
    struct sockaddr_storage bound = {0};
    socklen_t size = sizeof bound;
    char host[64] = "", port[8] = "";

    getsockname(socket, (struct sockaddr *)&bound, &size);
    getnameinfo((struct sockaddr *)&bound, size, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    snprintf(address->text, sizeof address->text, strchr(host, ':') ? "[%s]:%s" : "%s:%s", host,
             port);
    address->is_loopback = has_prefix(host, "127.") || strcmp(host, "::1") == 0;
}

int address_listen(struct address *address, const char *wanted)
{
    struct addrinfo *found = NULL;
    int error = resolve(wanted, &found);

    if (error || !found)
        return error ?: -EADDRNOTAVAIL;

    const struct addrinfo *chosen = found; /* of a name's addresses, the first for IPv4 */
    while (chosen && chosen->ai_family != AF_INET)
        chosen = chosen->ai_next;

    int socket = open_socket(chosen ?: found);
    freeaddrinfo(found);
    if (socket < 0)
        return fail(socket, "cannot listen on %s: %s", wanted, strerror(-socket));
    describe(address, socket);
    return socket;
}

bool is_local_host_header(const char *header)
{
    char host[64];
    struct in_addr parsed;

    snprintf(host, sizeof host, "%.*s", (int)strcspn(header, ":"), header);
    return *host == '[' || strcasecmp(host, "localhost") == 0 ||
           inet_pton(AF_INET, host, &parsed) == 1;
}
