#include "collector/capture/maps.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/util/files.h"

enum {
    MOST_MAPPINGS = 16384,
    MOST_PATH_BYTES = 1 << 20,
    MOST_LINES = 1 << 20,
};

/* A line reads: START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH */
static bool parse_line(char *line, struct mapping *mapping)
{
    static const char deleted[] = " (deleted)";
    char *at;

    mapping->start = strtoull(line, &at, 16);
    mapping->end = strtoull(at + 1, &at, 16);
    if (strnlen(at, 6) < 6 || at[3] != 'x')
        return false;
    mapping->offset = strtoull(at + 5, &at, 16);
    mapping->device = strtoull(at, &at, 16) << 32;
    mapping->device |= strtoull(at + 1, &at, 16);
    mapping->inode = strtoull(at, &at, 10);
    mapping->path = at + strspn(at, " ");

    size_t length = strcspn(mapping->path, "\n"), suffix = sizeof deleted - 1;
    if (length > suffix && strncmp(mapping->path + length - suffix, deleted, suffix) == 0)
        length -= suffix;
    mapping->path[length] = '\0';
    return true;
}

int maps_read(struct maps *maps, pid_t pid)
{
    char *path = format_text("/proc/%d/maps", pid), *line = NULL;
    FILE *file = fopen(path, "re");
    int error = file ? 0 : -errno;
    struct maps fresh = {0};
    size_t size = 0, path_bytes = 0, lines = 0;
    struct mapping mapping;

    while (file && fresh.count < MOST_MAPPINGS && path_bytes < MOST_PATH_BYTES &&
           lines++ < MOST_LINES && getline(&line, &size, file) > 0) {
        if (!parse_line(line, &mapping))
            continue;
        path_bytes += strlen(mapping.path);
        mapping.path = format_text("%s", mapping.path);
        vec_push(&fresh, mapping);
    }
    if (file)
        fclose(file);
    free(line);
    free(path);
    if (!fresh.count)
        return error ?: -ESRCH;
    maps_free(maps);
    *maps = fresh;
    return 0;
}

void maps_free(struct maps *maps)
{
    vec_each (mapping, maps)
        free(mapping->path);
    vec_free(maps);
}

static int compare_with_mapping(const void *key, const void *item)
{
    const uint64_t *address = key;
    const struct mapping *mapping = item;

    return (*address >= mapping->end) - (*address < mapping->start);
}

const struct mapping *maps_find(const struct maps *maps, uint64_t address)
{
    if (!maps->count)
        return NULL;
    return bsearch(&address, maps->at, maps->count, sizeof *maps->at, compare_with_mapping);
}

const struct mapping *maps_find_file(const struct maps *maps, const char *prefix)
{
    vec_each (mapping, maps)
        if (strncmp(basename(mapping->path), prefix, strlen(prefix)) == 0)
            return mapping;
    return NULL;
}

int open_root_of(pid_t pid)
{
    char *path = format_text("/proc/%d/root", pid);
    int root = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC), error = -errno;

    free(path);
    return root < 0 ? error : root;
}

/* Closes `fd` unless it is the mapped file. Overlay filesystems change devices, but not inodes. */
static int if_mapped(int fd, const struct mapping *mapping)
{
    struct stat status;

    if (fd < 0 ||
        (!fstat(fd, &status) && S_ISREG(status.st_mode) && status.st_ino == mapping->inode))
        return fd;
    close(fd);
    return -ESTALE;
}

int mapping_open(const struct mapping *mapping, pid_t pid, int root)
{
    int fd = if_mapped(open_in_root(root, mapping->path), mapping);
    struct stat status;

    if (fd >= 0)
        return fd;

    /* The file was deleted, or the process has a chroot: go by the mapping itself. */
    char *link =
        format_text("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->start, mapping->end);
    if (stat(link, &status) == 0 && S_ISREG(status.st_mode)) {
        int mapped = open(link, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        fd = mapped < 0 ? -errno : if_mapped(mapped, mapping);
    }
    free(link);
    return fd;
}
