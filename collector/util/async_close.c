#include "collector/util/async_close.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "collector/util/vec.h"

enum {
    HIGHEST_FD = 4096,
    HIGH_FDS = 8,
};

static VEC(pid_t) children;

static bool is_probe(DIR *descriptors, const char *name)
{
    char target[32] = "";

    return readlinkat(dirfd(descriptors), name, target, sizeof target - 1) > 0 &&
           (strcmp(target, "anon_inode:[perf_event]") == 0 ||
            strncmp(target, "anon_inode:bpf", strlen("anon_inode:bpf")) == 0);
}

/* Runs in the child. libbpf hides a USDT link's descriptors, so it keeps those of every probe. */
static void keep_probes_until_closed(int pipe)
{
    DIR *descriptors = opendir("/proc/self/fd");
    char nothing;

    for (const struct dirent *entry; descriptors && (entry = readdir(descriptors));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);

        if (*entry->d_name != '.' && fd != pipe && fd != dirfd(descriptors) &&
            !is_probe(descriptors, entry->d_name))
            close(fd);
    }
    while (descriptors && read(pipe, &nothing, 1) < 0 && errno == EINTR)
        ;
    _exit(0);
}

void async_close(void (*work)(void *context), void *context)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC)) {
        work(context);
        return;
    }

    pid_t child = fork();
    if (!child)
        keep_probes_until_closed(ends[0]);
    if (child > 0)
        vec_push(&children, child);
    work(context);
    close(ends[0]);
    close(ends[1]);
}

void async_close_reap(bool waits)
{
    size_t kept = 0;

    vec_each (child, &children)
        if (!waitpid(*child, NULL, waits ? 0 : WNOHANG))
            children.at[kept++] = *child;
    children.count = kept;
    if (!kept)
        vec_free(&children);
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
