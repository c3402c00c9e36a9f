#include "collector/util/files.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/openat2.h>
#include <pwd.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

int write_all(int fd, const void *data, size_t size)
{
    for (const char *at = data; size;) {
        ssize_t written = write(fd, at, size);
        if (written < 0 && errno == EINTR)
            continue;
        if (written < 0)
            return -errno;
        at += written;
        size -= (size_t)written;
    }
    return 0;
}

static int open_beneath(int root, const char *path, uint64_t flags)
{
    struct open_how how = {.flags = flags | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    long fd = syscall(SYS_openat2, root, path, &how, sizeof how);

    return fd < 0 ? -errno : (int)fd;
}

/* Opening a device can have effects, and opening a pipe can block, so look before opening. */
int open_in_root(int root, const char *path)
{
    const uint64_t attempts[] = {O_PATH, O_RDONLY | O_NONBLOCK | O_NOCTTY};
    struct stat status;
    int fd = -1;

    for (int i = 0; i < 2; i++) {
        if (fd >= 0)
            close(fd);
        fd = open_beneath(root, path, attempts[i]);
        if (fd < 0)
            return fd;
        if (fstat(fd, &status) || !S_ISREG(status.st_mode)) {
            close(fd);
            return -EINVAL;
        }
    }
    return fd;
}

ssize_t read_proc(pid_t pid, const char *name, char *text, size_t size)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, text, size - 1);

    if (length < 0)
        length = -errno;
    text[length < 0 ? 0 : length] = '\0';
    if (fd >= 0)
        close(fd);
    return length;
}

const char *descriptor_advice(int error)
{
    return error == -EMFILE || error == -ENFILE ? "; " DESCRIPTOR_ADVICE : "";
}

static bool read_id(const char *variable, unsigned *id)
{
    const char *text = getenv(variable);
    char *end;

    if (!text || !*text)
        return false;
    *id = (unsigned)strtoul(text, &end, 10);
    return !*end;
}

bool invoking_user(uid_t *uid, gid_t *gid)
{
    return geteuid() == 0 && read_id("SUDO_UID", uid) && read_id("SUDO_GID", gid) && *uid != 0;
}

/* The user's groups stay with us afterwards, which gives root nothing that it lacked. */
void act_as_invoking_user(void)
{
    uid_t uid;
    gid_t gid;

    if (!invoking_user(&uid, &gid))
        return;

    const struct passwd *user = getpwuid(uid);
    if (!user || initgroups(user->pw_name, gid))
        setgroups(1, &gid);
    setfsgid(gid);
    setfsuid(uid);
}

void act_as_self(void)
{
    int saved_errno = errno;

    setfsuid(geteuid());
    setfsgid(getegid());
    errno = saved_errno;
}
