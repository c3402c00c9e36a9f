#include "collector/util/closing.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "collector/util/fail.h"

enum {
    HIGHEST_FD = 4096,
    HIGH_FDS = 8,
};

struct errand {
    sem_t has_copies, may_close;
};

static void await(sem_t *semaphore)
{
    while (sem_wait(semaphore) && errno == EINTR)
        ;
}

/* libbpf does not tell a USDT link's descriptors, so this thread takes a copy of every one. */
static void *keep_copies(void *argument)
{
    struct errand *errand = argument;
    bool has_copies = unshare(CLONE_FILES) == 0;

    sem_post(&errand->has_copies);
    await(&errand->may_close);
    free(errand);
    if (has_copies)
        syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, 0);
    return NULL;
}

void close_in_background(void (*work)(void *context), void *context)
{
    struct errand *errand = allocate(1, sizeof *errand);
    pthread_t thread;

    sem_init(&errand->has_copies, 0, 0);
    sem_init(&errand->may_close, 0, 0);
    if (pthread_create(&thread, NULL, keep_copies, errand)) {
        free(errand);
        work(context);
        return;
    }
    pthread_detach(thread);
    await(&errand->has_copies);
    work(context);
    sem_post(&errand->may_close);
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
