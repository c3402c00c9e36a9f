#include "collector/capture/scratch.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "collector/util/alloc.h"
#include "collector/util/files.h"
#include "collector/util/prefix.h"
#include "common/hash.h"

enum {
    READY_MODE = 0755,  /* which it gets only once it is locked */
    LONGEST_PLACE = 72, /* so that a socket's path in it is short enough */
    JANITOR_DIRECTORY = 0,
    JANITOR_PIPE = 1,
};

static void remove_directory(int directory, const char *path)
{
    DIR *entries = fdopendir(openat(directory, ".", O_RDONLY | O_CLOEXEC));

    for (const struct dirent *entry; entries && (entry = readdir(entries));)
        unlinkat(directory, entry->d_name, 0);
    if (entries)
        closedir(entries);
    rmdir(path);
}

/* Removes this user's scratch directories that nobody has locked. */
static void remove_leftovers(const char *place, const char *prefix)
{
    DIR *entries = opendir(place);
    struct stat status;

    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        if (!has_prefix(entry->d_name, prefix))
            continue;

        char *path = format_text("%s/%s", place, entry->d_name);
        int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (fd >= 0 && !fstat(fd, &status) && status.st_uid == geteuid() &&
            (status.st_mode & ACCESSPERMS) == READY_MODE && !flock(fd, LOCK_EX | LOCK_NB))
            remove_directory(fd, path);
        if (fd >= 0)
            close(fd);
        free(path);
    }
    if (entries)
        closedir(entries);
}

static bool make_in(struct scratch *scratch, const char *place, const char *prefix)
{
    struct statvfs filesystem;

    if (*place != '/' || strlen(place) > LONGEST_PLACE || statvfs(place, &filesystem) ||
        filesystem.f_flag & ST_NOEXEC)
        return false;
    remove_leftovers(place, prefix);

    char *path = format_text("%s/%sXXXXXX", place, prefix);
    int fd = mkdtemp(path) ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (fd >= 0) {
        flock(fd, LOCK_SH); /* where that fails, so does the lock that removal needs */
        if (!fchmod(fd, READY_MODE)) {
            *scratch = (struct scratch){.path = path, .directory = fd, .to_janitor = -1};
            return true;
        }
        close(fd);
        rmdir(path);
    }
    free(path);
    return false;
}

/*
 * Runs in the janitor process, which leaves the collector's session and holds none of its files, so
 * that nothing waits for the janitor or ends it.
 */
static void be_janitor(const struct scratch *scratch, int from_collector)
{
    struct pollfd command = {.fd = -1, .events = POLLIN};
    int directory = fcntl(scratch->directory, F_DUPFD, JANITOR_PIPE + 1);
    sigset_t all;
    pid_t pid;

    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid();
    prctl(PR_SET_NAME, "gputap-janitor");
    if (chdir("/") || dup2(from_collector, JANITOR_PIPE) < 0 ||
        dup2(directory, JANITOR_DIRECTORY) < 0)
        return;
    closefrom(JANITOR_PIPE + 1);
    while (read(JANITOR_PIPE, &pid, sizeof pid) == sizeof pid)
        command.fd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (command.fd >= 0)
        poll(&command, 1, -1);
    remove_directory(JANITOR_DIRECTORY, scratch->path);
}

/* Failure is no error: the next collector removes a directory that is left. */
static void start_janitor(struct scratch *scratch)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC))
        return;
    scratch->janitor = fork();
    if (scratch->janitor == 0) {
        close(ends[1]);
        be_janitor(scratch, ends[0]);
        _exit(0);
    }
    close(ends[0]);
    scratch->to_janitor = ends[1];
}

int scratch_make(struct scratch *scratch)
{
    const char *places[] = {getenv("TMPDIR") ?: "", "/tmp", "/var/tmp", "/dev/shm", "/run"};
    char host[HOST_NAME_MAX + 1] = "", prefix[32];

    /* Machines may share the place, and not see each other's locks. */
    gethostname(host, sizeof host - 1);
    snprintf(prefix, sizeof prefix, "gputap-%08x-", (uint32_t)hash_bytes(host, strlen(host), 0));
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        if (make_in(scratch, places[i], prefix)) {
            start_janitor(scratch);
            return 0;
        }
    }
    return -EACCES;
}

void scratch_keep_for(const struct scratch *scratch, pid_t pid)
{
    if (scratch->janitor > 0)
        write_all(scratch->to_janitor, &pid, sizeof pid);
}

void scratch_remove(struct scratch *scratch)
{
    if (!scratch->path)
        return;
    remove_directory(scratch->directory, scratch->path);
    if (scratch->janitor > 0) {
        kill(scratch->janitor, SIGKILL);
        waitpid(scratch->janitor, NULL, 0);
    }
    if (scratch->to_janitor >= 0)
        close(scratch->to_janitor);
    close(scratch->directory);
    free(scratch->path);
    *scratch = (struct scratch){0};
}
