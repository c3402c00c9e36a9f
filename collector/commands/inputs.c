#include "collector/commands/inputs.h"

#include <dirent.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include "collector/serve/store.h"
#include "collector/util/fail.h"

enum {
    MOST_IN_TITLE = 3
};

struct search {
    struct input_files *files;
    struct table seen; /* devices and inodes */
};

/* Frees the path if its file has been added already. */
static void add_file(struct search *search, char *path, const char *directory)
{
    size_t known = table_count(&search->seen);
    struct stat status = {0};

    if (strcmp(path, "-") == 0 || !stat(path, &status)) {
        uint64_t key[] = {status.st_dev, status.st_ino};

        if (table_intern(&search->seen, key, sizeof key) < known) {
            free(path);
            return;
        }
    }
    vec_push(search->files, (struct input_file){path, directory});
}

static bool matches(const struct dirent *entry, const char *pattern)
{
    return fnmatch(pattern, entry->d_name, FNM_PERIOD | FNM_CASEFOLD) == 0;
}

static int is_recording(const struct dirent *entry)
{
    return matches(entry, "*.gputap");
}

static int is_trace(const struct dirent *entry)
{
    return matches(entry, "*.json") || matches(entry, "*.json.gz");
}

/* Returns how many it has found, or a negative error. */
static int add_entries(struct search *search, const char *directory,
                       int (*is_wanted)(const struct dirent *))
{
    const char *slash = directory[strlen(directory) - 1] == '/' ? "" : "/";
    struct dirent **entries;
    int count = scandir(directory, &entries, is_wanted, versionsort);

    if (count < 0)
        return fail(-errno, "cannot read %s: %s", directory, strerror(errno));
    for (int i = 0; i < count; i++) {
        add_file(search, format_text("%s%s%s", directory, slash, entries[i]->d_name), directory);
        free(entries[i]);
    }
    free((void *)entries);
    return count;
}

static int add_directory(struct search *search, const char *directory)
{
    if (store_is_at(directory)) {
        char *newest = store_find(directory, -1, &(double){0});

        if (newest)
            add_file(search, newest, NULL);
        return newest ? 0 : -ENOENT;
    }

    int count =
        add_entries(search, directory, is_recording) ?: add_entries(search, directory, is_trace);
    if (!count)
        return fail(-EISDIR,
                    "cannot read %s: %s, and has no recording (.gputap) or trace (.json, .json.gz)",
                    directory, strerror(EISDIR));
    return MIN(count, 0);
}

static char *title_of(char *const *operands, size_t count)
{
    if (count > MOST_IN_TITLE)
        return format_text("%s and %zu more", operands[0], count - 1);

    char *title = format_text("%s", operands[0]);
    for (size_t i = 1; i < count; i++) {
        char *before = title;

        title = format_text("%s %s", before, operands[i]);
        free(before);
    }
    return title;
}

int inputs_find(struct inputs *inputs, char *const *operands, size_t count)
{
    struct search search = {&inputs->files, .seen = {0}};
    int error = 0;

    *inputs = (struct inputs){.title = title_of(operands, count)};
    for (size_t i = 0; i < count && !error; i++) {
        struct stat status;

        if (strcmp(operands[i], "-") != 0 && !stat(operands[i], &status) && S_ISDIR(status.st_mode))
            error = add_directory(&search, operands[i]);
        else
            add_file(&search, format_text("%s", operands[i]), NULL);
    }
    table_free(&search.seen);
    return error;
}

void inputs_free(struct inputs *inputs)
{
    vec_each (file, &inputs->files)
        free(file->path);
    vec_free(&inputs->files);
    free(inputs->title);
}

bool inputs_include(const struct inputs *inputs, const char *path)
{
    struct stat wanted, own;

    if (stat(path, &wanted))
        return false;
    vec_each (file, &inputs->files)
        if (!stat(file->path, &own) && own.st_dev == wanted.st_dev && own.st_ino == wanted.st_ino)
            return true;
    return false;
}
