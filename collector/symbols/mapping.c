#include "collector/symbols/mapping.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/util/alloc.h"
#include "collector/util/files.h"

size_t mapped_file_set(struct mapped_file *file, const struct mapping *mapping, pid_t pid)
{
    file->start = mapping->start;
    file->end = mapping->end;
    file->inode = mapping->inode;
    file->pid = pid;
    snprintf(file->path, sizeof file->path, "%s", mapping->path);
    return offsetof(struct mapped_file, path) + strlen(file->path) + 1;
}

int open_root_of(pid_t pid)
{
    char *path = format_text("/proc/%d/root", pid);
    int root = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC), error = -errno;

    free(path);
    return root < 0 ? error : root;
}

/* Closes `fd` unless it is the mapped file. Overlay filesystems change devices, but not inodes. */
static int if_mapped(int fd, const struct mapped_file *file)
{
    struct stat status;

    if (fd < 0 || (!fstat(fd, &status) && S_ISREG(status.st_mode) && status.st_ino == file->inode))
        return fd;
    close(fd);
    return -ESTALE;
}

int mapped_file_open(const struct mapped_file *file, int root)
{
    int fd = if_mapped(open_in_root(root, file->path), file);
    struct stat status;

    if (fd >= 0)
        return fd;

    /* The file was deleted, or the process has a chroot: go by the mapping itself. */
    char *link =
        format_text("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, file->pid, file->start, file->end);
    if (stat(link, &status) == 0 && S_ISREG(status.st_mode)) {
        int mapped = open(link, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        fd = mapped < 0 ? -errno : if_mapped(mapped, file);
    }
    free(link);
    return fd;
}
