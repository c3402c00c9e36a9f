#include "collector/capture/library.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/util/alloc.h"
#include "collector/util/fail.h"
#include "collector/util/prefix.h"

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

static int copy_liburcu(const char *from_directory, const char *to_directory)
{
    DIR *source = opendir(from_directory);
    int error = 0;

    if (!source)
        return 0;
    for (const struct dirent *entry; (!error || error == -EEXIST) && (entry = readdir(source));)
        if (has_prefix(entry->d_name, "liburcu-"))
            error = copy_file(dirfd(source), entry->d_name, to_directory);
    closedir(source);
    return error == -EEXIST ? 0 : error;
}

/* The agent looks for liburcu in gputap/ beside itself, and beside itself, so that goes along. */
static int copy_libraries(const char *library, const char *to_directory)
{
    int length = (int)(basename(library) - library);
    char *beside = format_text("%.*s", length, library), *bundled = format_text("%sgputap", beside);
    int source = open(beside, O_PATH | O_CLOEXEC);
    int error = source < 0 ? -errno : copy_file(source, library + length, to_directory);

    error = error ?: copy_liburcu(bundled, to_directory) ?: copy_liburcu(beside, to_directory);
    close(source);
    free(bundled);
    free(beside);
    return error;
}

int private_copy_make(struct private_copy *copy)
{
    char *library = library_find();

    if (!library)
        return fail(-ENOENT, NO_LIBRARY_ADVICE);
    if (scratch_make(&copy->directory)) {
        free(library);
        return fail(-EACCES, "no temporary directory is both writable and executable; set TMPDIR "
                             "to one with a short path");
    }

    const char *directory = copy->directory.path;
    int error = copy_libraries(library, directory);
    copy->path = format_text("%s/%s", directory, basename(library));
    free(library);
    return error ? fail(error, "cannot copy the agent to %s: %s", directory, strerror(-error)) : 0;
}

void private_copy_remove(struct private_copy *copy)
{
    scratch_remove(&copy->directory);
    free(copy->path);
    copy->path = NULL;
}
