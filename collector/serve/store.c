#include "collector/serve/store.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "collector/util/async_close.h"
#include "collector/util/fail.h"
#include "collector/util/files.h"

#define TIME_PATTERN "00000000T000000.000Z"
#define SEGMENT_SUFFIX ".gputap"
#define TIMELINE_SUFFIX "-timeline.gputap"
#define TIMELINES_SHARE 0.25 /* of a full store; past it, timelines go before segments do */
#define DEFAULT_BYTES 1e9
#define LEAST_BYTES 1e6
#define CHECK_NS NS_PER_S
#define COMPRESSION_CREDIT_NS (10 * NS_PER_S)

enum {
    BYTES_PER_FILE = 4096, /* what a filesystem may add */
    LEAST_FILES = 8,
    REST_PER_COMPRESSION = 400, /* so it takes at most 0.25% of a core */
    LOCK_ATTEMPTS = 50,
};

_Static_assert(sizeof TIME_PATTERN TIMELINE_SUFFIX == STORE_NAME_BYTES, "a name must fit");

static void name_at(char name[static STORE_NAME_BYTES], uint64_t unix_ns, const char *suffix)
{
    time_t seconds = (time_t)(unix_ns / NS_PER_S);
    struct tm utc;
    size_t used = strftime(name, STORE_NAME_BYTES, "%Y%m%dT%H%M%S", gmtime_r(&seconds, &utc));

    snprintf(name + used, STORE_NAME_BYTES - used, ".%03uZ%s",
             (unsigned)(unix_ns / NS_PER_MS % 1000), suffix);
}

static double start_of(const char *name)
{
    struct tm utc = {0};
    const char *fraction = strptime(name, "%Y%m%dT%H%M%S", &utc);

    return fraction ? (double)timegm(&utc) + strtod(fraction, NULL) : 0;
}

static bool is_named(const char *name, const char *suffix)
{
    const char *pattern = TIME_PATTERN;

    while (*pattern && (*pattern == '0' ? *name >= '0' && *name <= '9' : *name == *pattern))
        pattern++, name++;
    return !*pattern && strcmp(name, suffix) == 0;
}

static int compare_entries(const void *left, const void *right)
{
    return strcmp(((const struct store_entry *)left)->name,
                  ((const struct store_entry *)right)->name);
}

/*
 * Oldest first. `parent` and `path` are as for openat. No other file is ever counted or removed.
 */
static int list(struct store_entries *entries, int parent, const char *path, bool with_timelines)
{
    int fd = openat(parent, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    struct stat status;

    if (!directory) {
        int error = -errno;
        close(fd);
        return error;
    }
    for (const struct dirent *found; (found = readdir(directory));) {
        bool is_timeline = with_timelines && is_named(found->d_name, TIMELINE_SUFFIX);

        if (!(is_timeline || is_named(found->d_name, SEGMENT_SUFFIX)) ||
            fstatat(dirfd(directory), found->d_name, &status, AT_SYMLINK_NOFOLLOW) ||
            !S_ISREG(status.st_mode))
            continue;

        struct store_entry entry = {.bytes = (uint64_t)status.st_size + BYTES_PER_FILE,
                                    .started = start_of(found->d_name),
                                    .written = status.st_mtime,
                                    .is_timeline = is_timeline};
        memcpy(entry.name, found->d_name, strlen(found->d_name));
        vec_push(entries, entry);
    }
    closedir(directory);
    vec_sort(entries, compare_entries);
    return 0;
}

static bool is_open(const struct store *store, const char *name)
{
    vec_each (open, &store->open_names)
        if (strcmp(*open, name) == 0)
            return true;
    return false;
}

/* Returns the bytes that it has freed. */
static uint64_t remove_for(struct store *store, uint64_t needed, const struct store_entry *entry)
{
    if (store->bytes + needed <= store->most_bytes || is_open(store, entry->name) ||
        unlinkat(store->directory, entry->name, 0))
        return 0;
    store->bytes -= entry->bytes;
    return entry->bytes;
}

/* It looks afresh, since people move and remove files too. */
static bool make_room(struct store *store, uint64_t needed)
{
    struct store_entries entries = {0};
    uint64_t timeline_bytes = 0;

    list(&entries, store->directory, ".", true);
    store->bytes = 0;
    vec_each (entry, &entries) {
        store->bytes += entry->bytes;
        timeline_bytes += entry->is_timeline ? entry->bytes : 0;
    }
    vec_each (entry, &entries)
        if (entry->is_timeline &&
            (double)timeline_bytes > TIMELINES_SHARE * (double)store->most_bytes)
            timeline_bytes -= remove_for(store, needed, entry);
    vec_each (entry, &entries)
        remove_for(store, needed, entry);
    vec_free(&entries);
    return store->bytes + needed <= store->most_bytes;
}

/* A collector that has been killed takes a moment to let go of the lock. */
static int lock(int directory, int attempts)
{
    for (int attempt = 1; flock(directory, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK; attempt++) {
        if (attempt == attempts)
            return -EBUSY;
        sleep_ns(20 * NS_PER_MS);
    }
    return 0;
}

static int open_directory(struct store *store, int lock_attempts)
{
    act_as_invoking_user();
    if (mkdir(store->path, 0750) == 0 || errno == EEXIST)
        store->directory = open(store->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    int error =
        store->directory < 0 || faccessat(store->directory, ".", W_OK, AT_EACCESS) ? -errno : 0;
    act_as_self();
    if (!error) {
        store->directory = release_first_at_death(store->directory);
        error = lock(store->directory, lock_attempts);
    }
    if (error && store->directory >= 0) {
        close(store->directory);
        store->directory = -1;
    }
    return error;
}

static int fail_to_open(const struct store *store, int error)
{
    return error == -EBUSY
               ? fail(error, "another gputap serve keeps its recordings in %s", store->path)
               : fail(error, "cannot keep recordings in %s: %s", store->path, strerror(-error));
}

int store_open(struct store *store, const char *path, double most_bytes)
{
    *store = (struct store){.directory = -1, .most_bytes = (uint64_t)(most_bytes ?: DEFAULT_BYTES)};
    if (!path)
        return 0;
    if (most_bytes && most_bytes < LEAST_BYTES)
        return fail(-EINVAL, "--store-size must be at least 1MB");
    store->path = path;

    /* Under sudo the recordings are the user's, unless they are to go where only root can write. */
    int error = open_directory(store, LOCK_ATTEMPTS);
    if (error == -EACCES && unsetenv("SUDO_UID") == 0)
        error = open_directory(store, LOCK_ATTEMPTS);
    return error ? fail_to_open(store, error) : 0;
}

static bool is_at(int fd, const char *path)
{
    struct stat opened, named;

    return !fstat(fd, &opened) && !stat(path, &named) && opened.st_dev == named.st_dev &&
           opened.st_ino == named.st_ino;
}

/* Opens the directory that has the store's path now, if that is another. */
static void follow_path(struct store *store)
{
    bool was_open = store->directory >= 0;

    if (was_open && is_at(store->directory, store->path))
        return;
    if (was_open)
        close(store->directory);
    store->directory = -1;

    int error = open_directory(store, 1);
    if (!error)
        say("%s was removed or replaced; recordings go on in the new directory", store->path);
    else if (was_open)
        fail_to_open(store, error);
}

void store_poll(struct store *store, struct stored_file *stored)
{
    if (!store->path || now_ns() < store->next_check_ns)
        return;
    store->next_check_ns = now_ns() + CHECK_NS;
    follow_path(store);
    if (!stored->path || stored->is_missing || is_at(stored->file.fd, stored->path))
        return;
    say("%s was removed or moved while it was being written", stored->path);
    stored->is_missing = true;
    store->failures++;
}

void store_close(struct store *store)
{
    if (store->path && store->directory >= 0)
        close(store->directory);
    vec_free(&store->open_names);
}

static void create(struct store *store, struct stored_file *stored, const char *suffix)
{
    char name[STORE_NAME_BYTES];

    *stored = (struct stored_file){0};
    if (!store->path)
        return;
    follow_path(store);
    if (store->directory < 0) {
        stored->is_missing = true;
        store->failures++;
        return;
    }
    make_room(store, FILE_HEADER_BYTES + BYTES_PER_FILE);
    name_at(name, clock_ns(CLOCK_REALTIME), suffix);

    char *path = format_text("%s/%s", store->path, name);
    if (recording_create(&stored->file, path)) {
        store->failures++;
        free(path);
        return;
    }
    stored->path = path;
    store->bytes += FILE_HEADER_BYTES + BYTES_PER_FILE;
    vec_push(&store->open_names, basename(path));
}

void store_create(struct store *store, struct stored_file *stored)
{
    create(store, stored, SEGMENT_SUFFIX);
}

void store_create_timeline(struct store *store, struct stored_file *stored)
{
    create(store, stored, TIMELINE_SUFFIX);
}

/* Compression saves less than half, and at high rates would be most of the collector's work. */
static int append(struct store *store, struct recording_file *file, const uint8_t *chunk,
                  size_t size)
{
    uint64_t now = now_ns(), start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

    file->skips_compression = now < store->uncompressed_until_ns;

    int error = recording_append(file, chunk, size);
    if (!file->skips_compression)
        store->uncompressed_until_ns =
            MAX(store->uncompressed_until_ns, now - MIN(now, COMPRESSION_CREDIT_NS)) +
            REST_PER_COMPRESSION * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns);
    return error;
}

void store_append(struct store *store, struct stored_file *stored, const uint8_t *chunk,
                  size_t size)
{
    uint64_t most = CHUNK_HEADER_BYTES + compressBound(size);

    if (!stored->path)
        return;

    int error = store->bytes + most <= store->most_bytes || make_room(store, most)
                    ? append(store, &stored->file, chunk, size)
                    : fail(-ENOSPC, "%s is cut short: --store-size is too small", stored->path);
    if (error) {
        store->failures++;
        store_finish(store, stored, true);
        return;
    }

    uint64_t bytes = (uint64_t)MAX(lseek(stored->file.fd, 0, SEEK_CUR), (off_t)stored->bytes);
    store->bytes += bytes - stored->bytes;
    stored->bytes = bytes;
}

void store_finish(struct store *store, struct stored_file *stored, bool is_worth_keeping)
{
    size_t kept = 0;

    if (!stored->path)
        return;
    if (is_worth_keeping) {
        store->failures += recording_close(&stored->file) != 0;
    } else {
        recording_abandon(&stored->file);
        store->bytes -= MIN(store->bytes, MAX(stored->bytes, FILE_HEADER_BYTES) + BYTES_PER_FILE);
    }
    vec_each (name, &store->open_names)
        if (*name != basename(stored->path))
            store->open_names.at[kept++] = *name;
    store->open_names.count = kept;
    free(stored->path);
    stored->path = NULL;
}

bool store_needs_next_file(const struct store *store, const struct stored_file *stored)
{
    return store->path && (stored->bytes > store->most_bytes / LEAST_FILES ||
                           (stored->is_missing && store->directory >= 0));
}

int store_list(const char *directory, struct store_entries *entries)
{
    return list(entries, AT_FDCWD, directory, true);
}

bool store_is_at(const char *directory)
{
    struct store_entries entries = {0};
    bool has_any = !list(&entries, AT_FDCWD, directory, false) && entries.count;

    vec_free(&entries);
    return has_any;
}

char *store_find(const char *directory, double seconds_ago, double *seconds_in)
{
    double now = to_seconds(clock_ns(CLOCK_REALTIME)), moment = now - seconds_ago;
    const struct store_entry *found = NULL;
    struct store_entries entries = {0};
    int error = list(&entries, AT_FDCWD, directory, false);
    char *path = NULL;

    vec_each (entry, &entries)
        if (seconds_ago < 0 || entry->started <= moment)
            found = entry;
    if (error) {
        say("cannot read %s: %s", directory, strerror(-error));
    } else if (!entries.count) {
        say("cannot read %s: %s, and has no recording from `gputap serve --store`", directory,
            strerror(EISDIR));
    } else if (!found) {
        say("the recordings in %s reach back only %.0f s", directory, now - entries.at[0].started);
    } else if (seconds_ago >= 0 && (double)found->written + 2 < moment) {
        say("nothing was recorded then; the last recording before it ended %.0f s ago",
            now - (double)found->written);
    } else {
        *seconds_in = moment - found->started;
        path = format_text("%s/%s", directory, found->name);
    }
    vec_free(&entries);
    return path;
}
