#include "collector/util/async_close.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define HOLDER "gputap-detach"

enum {
    HIGHEST_FD = 4096,
    HIGH_FDS = 8,
};

static void hold(void)
{
    char nothing;
    int fd;

    /* A sanitizer adds a thread, which the exit kills, and which must not be the last holder. */
    unshare(CLONE_FILES);
    while (packet_receive(HELPER_SOCKET, &nothing, 1, &fd, 0) > 0)
        ;
}

HELPER_MAIN(HOLDER, hold)

/* Failure is no error: the caller's own close then removes the probe. */
void async_close_hold(struct helper *holder, int fd)
{
    if (holder->pid || !helper_start(holder, HOLDER))
        packet_send(holder->socket, "", 1, fd, 0);
}

void async_close_finish(struct helper *holder)
{
    if (!holder->pid)
        return;
    close(holder->socket);
    waitpid(holder->pid, NULL, 0);
    *holder = (struct helper){0};
}

int release_first_at_death(int fd)
{
    struct rlimit files;

    getrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});

    int moved = fcntl(fd, F_DUPFD_CLOEXEC, (int)MIN(files.rlim_max, HIGHEST_FD) - HIGH_FDS);
    setrlimit(RLIMIT_NOFILE, &files);
    if (moved < 0)
        return fd;
    close(fd);
    return moved;
}
