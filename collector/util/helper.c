#include "collector/util/helper.h"

#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "collector/util/task.h"
#include "collector/util/vec.h"

#define HELPER_FLAG "--helper"
#define SLOWEST_DEATH_NS (5 * NS_PER_S)
#define LAST_WAIT_NS (200 * NS_PER_MS) /* for killed helpers, when the collector ends */

enum {
    STEP_MS = 50
};

struct ending {
    pid_t pid;
    uint64_t killed_ns; /* or 0 */
    uint64_t mount;
};

union one_descriptor {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static VEC(struct ending) endings; /* under the lock */

void helper_enter(int argc, char **argv, const char *name, void (*function)(void))
{
    if (argc != 2 || strcmp(argv[0], name) != 0 || strcmp(argv[1], HELPER_FLAG) != 0)
        return;
    closefrom(HELPER_SOCKET + 1);
    prctl(PR_SET_NAME, name);
    function();
    _exit(0);
}

/* With every signal blocked, since the terminal's Ctrl-C must not end it before the collector. */
static int spawn(pid_t *pid, const char *name, int socket, char *const *variables)
{
    char *const arguments[] = {(char *)name, HELPER_FLAG, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t all;

    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_init(&actions);

    int error = posix_spawn_file_actions_adddup2(&actions, socket, HELPER_SOCKET);
    if (!error)
        error = posix_spawn(pid, "/proc/self/exe", &actions, &attributes, arguments, variables);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return -error;
}

int helper_start(struct helper *helper, const char *name)
{
    return helper_start_with(helper, name, (char *const[]){NULL});
}

int helper_start_with(struct helper *helper, const char *name, char *const *variables)
{
    int ends[2];
    pid_t pid = 0;

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return -errno;

    int error = spawn(&pid, name, ends[1], variables);
    close(ends[1]);
    if (error)
        close(ends[0]);
    else
        *helper = (struct helper){pid, ends[0]};
    return error;
}

static void see_off(struct helper *helper, struct ending ending)
{
    close(helper->socket);
    *helper = (struct helper){0};
    pthread_mutex_lock(&lock);
    vec_push(&endings, ending);
    pthread_mutex_unlock(&lock);
    helpers_reap(false);
}

void helper_release(struct helper *helper)
{
    if (helper->pid)
        see_off(helper, (struct ending){.pid = helper->pid});
}

void helper_kill(struct helper *helper, uint64_t mount)
{
    if (!helper->pid)
        return;
    /* Without CAP_KILL this can fail, and then the helper ends by itself when it next reads. */
    kill(helper->pid, SIGKILL);
    see_off(helper, (struct ending){helper->pid, now_ns(), mount});
}

bool helper_is_stuck_on(uint64_t mount)
{
    bool is_stuck = false;

    helpers_reap(false);
    pthread_mutex_lock(&lock);
    vec_each (ending, &endings)
        is_stuck |= ending->mount == mount && ending->killed_ns &&
                    now_ns() > ending->killed_ns + SLOWEST_DEATH_NS;
    pthread_mutex_unlock(&lock);
    return is_stuck;
}

/* Returns whether any is left that is worth waiting for. */
static bool reap_the_ended(void)
{
    bool is_awaited = false;
    size_t kept = 0;

    pthread_mutex_lock(&lock);
    vec_each (ending, &endings) {
        if (waitpid(ending->pid, NULL, WNOHANG))
            continue;
        is_awaited |= !ending->killed_ns || now_ns() < ending->killed_ns + LAST_WAIT_NS;
        endings.at[kept++] = *ending;
    }
    endings.count = kept;
    pthread_mutex_unlock(&lock);
    return is_awaited;
}

void helpers_reap(bool waits)
{
    while (reap_the_ended() && waits)
        sleep_ns(2 * NS_PER_MS);
}

ssize_t helper_await(const struct helper *helper, void *data, size_t size, int *fd,
                     uint64_t limit_ns)
{
    /* Counted in steps, so that a time in which the collector is stopped does not end the wait. */
    for (uint64_t step = 0; step < limit_ns / (STEP_MS * NS_PER_MS) && !task_is_unwanted(); step++)
        if (poll(&(struct pollfd){helper->socket, POLLIN, 0}, 1, STEP_MS) > 0)
            return packet_receive(helper->socket, data, size, fd, MSG_DONTWAIT) ?: -EPIPE;
    return -ETIMEDOUT;
}

int packet_send(int socket, const void *data, size_t size, int fd, int flags)
{
    union one_descriptor control = {.space = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)data, size},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};

    if (fd < 0) /* the sandbox allows only this call, which cannot pass a descriptor */
        return send(socket, data, size, flags | MSG_NOSIGNAL) < 0 ? -errno : 0;
    control.header.cmsg_len = CMSG_LEN(sizeof fd);
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
    return sendmsg(socket, &message, flags | MSG_NOSIGNAL) < 0 ? -errno : 0;
}

ssize_t packet_receive(int socket, void *data, size_t size, int *fd, int flags)
{
    union one_descriptor control;
    struct msghdr message = {.msg_iov = &(struct iovec){data, size},
                             .msg_iovlen = 1,
                             .msg_control = fd ? &control : NULL,
                             .msg_controllen = fd ? CMSG_LEN(sizeof *fd) : 0};
    ssize_t length = recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC);

    /* A dead peer's last packets can still be read, after this error is. */
    if (length < 0 && errno == ECONNRESET)
        length = recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC);
    if (fd)
        *fd = -1;
    if (length < 0)
        return -errno;
    if (fd && message.msg_controllen >= CMSG_LEN(sizeof *fd))
        memcpy(fd, CMSG_DATA(&control.header), sizeof *fd);
    else if (fd && message.msg_flags & MSG_CTRUNC)
        return -EMFILE;
    return length;
}
