#include "collector/capture/library.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "collector/util/fail.h"

#define LIBRARY "libgputap.so"

bool has_agent_name(const char *path)
{
    return strstr(path, "libgputap") || strstr(path, "libparcagpu");
}

char *library_find(void)
{
    static const char *const places[] = {"", "../lib/"};
    char self[PATH_MAX] = "";

    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        char *guess = format_text("%.*s%s" LIBRARY, (int)(basename(self) - self), self, places[i]);
        char *found = realpath(guess, NULL);
        free(guess);
        if (found)
            return found;
    }
    return NULL;
}

static int copy_file(int from_directory, const char *name, const char *to_directory)
{
    char *path = format_text("%s/%s", to_directory, name);
    int from = openat(from_directory, name, O_RDONLY | O_CLOEXEC);
    int to = from < 0 ? -1 : open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    ssize_t copied = to < 0 || fchmod(to, 0755) ? -1 : 1;

    while (copied > 0)
        copied = sendfile(to, from, NULL, INT_MAX);

    int error = copied < 0 ? -errno : 0;
    close(to);
    close(from);
    free(path);
    return error;
}

/* The agent finds liburcu beside itself where the system has none, so that goes along. */
static int copy_libraries(char *library, const char *to_directory)
{
    char *name = strrchr(library, '/');
    int error;

    *name++ = '\0';
    DIR *source = opendir(*library ? library : "/");
    if (!source)
        return -errno;
    error = copy_file(dirfd(source), name, to_directory);
    for (const struct dirent *entry; !error && (entry = readdir(source));)
        if (strncmp(entry->d_name, "liburcu-", strlen("liburcu-")) == 0)
            error = copy_file(dirfd(source), entry->d_name, to_directory);
    closedir(source);
    return error;
}

static char *make_directory(void)
{
    const char *places[] = {getenv("TMPDIR") ?: "", "/tmp", "/var/tmp", "/dev/shm", "/run"};
    struct statvfs filesystem;

    for (size_t i = 0; i < COUNT_OF(places); i++) {
        char *path = format_text("%s/gputap-XXXXXX", places[i]);
        /* The command may run as another user, who must be able to load from it. */
        if (*places[i] == '/' && !statvfs(places[i], &filesystem) &&
            !(filesystem.f_flag & ST_NOEXEC) && mkdtemp(path) && !chmod(path, 0755))
            return path;
        free(path);
    }
    return NULL;
}

int private_copy_make(struct private_copy *copy)
{
    char *library = library_find();

    if (!library)
        return fail(-ENOENT, NO_LIBRARY_ADVICE);
    copy->directory = make_directory();
    if (!copy->directory) {
        free(library);
        return fail(-EACCES, "no temporary directory is both writable and executable; set TMPDIR");
    }
    copy->path = format_text("%s/%s", copy->directory, basename(library));

    int error = copy_libraries(library, copy->directory);
    free(library);
    return error ? fail(error, "cannot copy the agent to %s: %s", copy->directory, strerror(-error))
                 : 0;
}

void private_copy_remove(struct private_copy *copy)
{
    DIR *directory = copy->directory ? opendir(copy->directory) : NULL;

    if (directory) {
        for (const struct dirent *entry; (entry = readdir(directory));)
            unlinkat(dirfd(directory), entry->d_name, 0);
        closedir(directory);
        rmdir(copy->directory);
    }
    free(copy->directory);
    free(copy->path);
    *copy = (struct private_copy){0};
}
