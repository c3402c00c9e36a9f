#include "collector/capture/rings.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "collector/util/fail.h"
#include "collector/util/files.h"

#define SWEEP_NS (200 * NS_PER_MS)
#define LAST_WRITES_NS (100 * NS_PER_MS)

enum {
    POLL_MS = 5, /* no message wakes us, and a short program must be looked into before it ends */
    MOST_RINGS = 4096,
    MOST_CONNECTIONS = 256,
    BYTES_PER_ROUND = 8 << 20,
};

static int watch(const struct rings *rings, int fd)
{
    return epoll_ctl(rings->epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN});
}

int rings_open(struct rings *rings, const char *directory, unsigned requests)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    uid_t uid;
    gid_t gid;

    *rings = (struct rings){.path = format_text("%s/socket", directory),
                            .listener = -1,
                            .epoll = epoll_create1(EPOLL_CLOEXEC),
                            .capacity = ring_capacity(requests),
                            .losses.value_size = sizeof(struct gputap_losses)};
    if (rings->epoll < 0)
        return -errno;
    if (strlen(rings->path) >= sizeof address.sun_path)
        return -ENAMETOOLONG;
    memcpy(address.sun_path, rings->path, strlen(rings->path));
    rings->variable = format_text("%u:%s", requests, rings->path);
    rings->listener = socket(AF_UNIX, RING_SOCKET_TYPE | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    /* Nobody can connect before listen, and by then the file's mode keeps other users out. */
    if (rings->listener < 0 ||
        setsockopt(rings->listener, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) ||
        bind(rings->listener, (const struct sockaddr *)&address, sizeof address) ||
        chmod(rings->path, 0600) || (invoking_user(&uid, &gid) && chown(rings->path, uid, gid)) ||
        listen(rings->listener, MOST_RINGS) || watch(rings, rings->listener))
        return -errno;
    return 0;
}

/* Keeps the ring's losses, and takes it off the list. */
static void retire(struct rings *rings, size_t index)
{
    struct ring *ring = &rings->open.at[index];
    struct gputap_losses lost = {0};

    ring_add_losses(ring, true, &lost);
    if (lost.events || lost.unreadable)
        ring_add_losses(ring, true, table_get(&rings->losses, &ring->pid, sizeof ring->pid));
    ring_unmap(ring);
    *ring = rings->open.at[--rings->open.count];
}

static void drain_and_retire(struct rings *rings, size_t index, event_handler *handler,
                             void *context)
{
    ring_drain(&rings->open.at[index], rings->capacity, handler, context);
    retire(rings, index);
}

struct handshake {
    uint32_t pid; /* from the kernel, in our own PID namespace */
    int file;     /* or -1, if the message is not an agent's handshake */
    bool is_cut;  /* the kernel could not give us the file */
};

/* Returns false if the caller has yet to speak. */
static bool receive_handshake(int connection, struct handshake *handshake)
{
    char text[sizeof RING_GREETING + 1];
    union ring_ancillary ancillary;
    struct msghdr packet = {.msg_iov = &(struct iovec){text, sizeof text},
                            .msg_iovlen = 1,
                            .msg_control = &ancillary,
                            .msg_controllen = sizeof ancillary};
    ssize_t length = recvmsg(connection, &packet, MSG_CMSG_CLOEXEC);
    bool is_silent = length < 0 && errno == EAGAIN;
    bool is_good = length == sizeof RING_GREETING && memcmp(text, RING_GREETING, length) == 0;

    /* An agent that cannot make its ring hangs up without a word, and is counted too. */
    struct ucred peer = {0};
    getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    *handshake =
        (struct handshake){(uint32_t)peer.pid, -1, is_good && packet.msg_flags & MSG_CTRUNC};
    if (length < 0)
        return !is_silent;
    for (struct cmsghdr *part = CMSG_FIRSTHDR(&packet); part; part = CMSG_NXTHDR(&packet, part)) {
        const int *numbers = (const int *)CMSG_DATA(part);
        if (part->cmsg_type == SCM_CREDENTIALS && length)
            handshake->pid = (uint32_t)((const struct ucred *)CMSG_DATA(part))->pid;
        for (size_t i = 0;
             part->cmsg_type == SCM_RIGHTS && CMSG_LEN((i + 1) * sizeof(int)) <= part->cmsg_len;
             i++) {
            if (is_good && handshake->file < 0)
                handshake->file = numbers[i];
            else
                close(numbers[i]);
        }
    }
    return true;
}

static void adopt(struct rings *rings, const struct handshake *handshake, event_handler *handler,
                  void *context)
{
    struct ring ring;

    /* After an exec, the events of the PID's last life must come before those of its next. */
    for (size_t i = rings->open.count; i--;)
        if (rings->open.at[i].pid == handshake->pid)
            drain_and_retire(rings, i, handler, context);
    if (!ring_map(&ring, handshake->file, rings->capacity, handshake->pid)) {
        if (rings->open.count < MOST_RINGS) {
            vec_push(&rings->open, ring);
            return;
        }
        ring_unmap(&ring);
    }

    struct gputap_losses *losses =
        table_get(&rings->losses, &handshake->pid, sizeof handshake->pid);
    losses->unreadable++;
}

static bool is_readable(int fd)
{
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0) > 0;
}

static void warn_of_descriptors(struct rings *rings)
{
    if (!rings->lacked_descriptors)
        say("warning: some processes are not recorded: " DESCRIPTOR_ADVICE);
    rings->lacked_descriptors = true;
}

/* Returns true if no more are waiting to be let in. */
static bool admit(struct rings *rings, event_handler *handler, void *context)
{
    size_t kept = 0, most = rings->connections.count + MOST_CONNECTIONS;
    struct handshake handshake;
    int fd = 0;

    /* While accepting, a descriptor is kept free for the ring that each connection brings. */
    int spare = fcntl(rings->epoll, F_DUPFD_CLOEXEC, 0);
    while (rings->connections.count < most &&
           (fd = accept4(rings->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0) {
        watch(rings, fd);
        vec_push(&rings->connections, fd);
    }

    bool is_short = fd < 0 && *descriptor_advice(-errno) && is_readable(rings->listener);
    if (spare >= 0)
        close(spare);
    if (is_short && !rings->connections.count)
        warn_of_descriptors(rings);

    size_t count = rings->connections.count;
    for (size_t i = 0; i < count; i++) {
        fd = rings->connections.at[i];
        if (!receive_handshake(fd, &handshake) && count - i <= MOST_CONNECTIONS) {
            rings->connections.at[kept++] = fd;
            continue;
        }
        if (handshake.is_cut && handshake.file < 0)
            warn_of_descriptors(rings);
        if (handshake.pid)
            adopt(rings, &handshake, handler, context);
        if (handshake.file >= 0)
            close(handshake.file);
        epoll_ctl(rings->epoll, EPOLL_CTL_DEL, fd, NULL);
        close(fd);
    }
    rings->connections.count = kept;
    return count < most && !(is_short && kept < count);
}

static bool drain(void *self, event_handler *handler, void *context)
{
    struct rings *rings = self;
    bool is_empty = admit(rings, handler, context), sweeps = now_ns() > rings->swept_ns + SWEEP_NS;
    size_t share = BYTES_PER_ROUND / MAX(rings->open.count, 1);

    if (sweeps)
        rings->swept_ns = now_ns();
    for (size_t i = rings->open.count; i--;) {
        bool is_gone = sweeps && kill((pid_t)rings->open.at[i].pid, 0) && errno == ESRCH;
        if (!ring_drain(&rings->open.at[i], share, handler, context))
            is_empty = false;
        else if (is_gone)
            retire(rings, i);
    }
    return is_empty;
}

static void each_loss(void *self, losses_handler *visit, void *context)
{
    const struct rings *rings = self;
    struct table totals = {.value_size = sizeof(struct gputap_losses)};

    table_each (id, &rings->losses)
        memcpy(table_get(&totals, table_key(&rings->losses, id), sizeof(uint32_t)),
               table_value(&rings->losses, id), totals.value_size);
    vec_each (ring, &rings->open)
        ring_add_losses(ring, false, table_get(&totals, &ring->pid, sizeof ring->pid));
    table_each (id, &totals) {
        const struct gputap_losses *losses = table_value(&totals, id);
        if (losses->events || losses->unreadable)
            visit(context, *(const uint32_t *)table_key(&totals, id), losses);
    }
    table_free(&totals);
}

struct transport rings_transport(struct rings *rings)
{
    return (struct transport){rings, rings->epoll, POLL_MS, drain, each_loss};
}

void rings_detach(struct rings *rings, event_handler *handler, void *context)
{
    unlink(rings->path); /* so that agents which start from now on stay dormant */
    while (!admit(rings, handler, context))
        ;
    vec_each (ring, &rings->open)
        ring->control->is_closed = true;

    uint64_t deadline = now_ns() + LAST_WRITES_NS;
    while (rings->open.count) {
        struct ring *ring = &rings->open.at[rings->open.count - 1];
        ring_drain(ring, rings->capacity, handler, context);
        if (ring_is_busy(ring) && now_ns() < deadline)
            sleep_ns(NS_PER_MS);
        else
            retire(rings, rings->open.count - 1);
    }
}

void rings_close(struct rings *rings)
{
    if (!rings->path)
        return;
    unlink(rings->path);
    vec_each (ring, &rings->open)
        ring_unmap(ring);
    vec_each (connection, &rings->connections)
        close(*connection);
    close(rings->listener);
    close(rings->epoll);
    vec_free(&rings->open);
    vec_free(&rings->connections);
    table_free(&rings->losses);
    free(rings->path);
    free(rings->variable);
    *rings = (struct rings){0};
}
