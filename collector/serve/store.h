/*
 * A directory of recordings, named by when they start, whose oldest go to keep it under a size.
 * Segments follow one another without a gap, and timelines are beside them.
 */
#pragma once

#include "collector/recording/file.h"

struct store {
    const char *path; /* or NULL, for a store that keeps nothing */
    int directory;    /* locked; or -1 while `path` cannot be used */
    uint64_t most_bytes, bytes, uncompressed_until_ns, next_check_ns;
    VEC(const char *) open_names;
    uint64_t failures; /* recordings that could not be made, or were cut short */
};

struct stored_file {
    struct recording_file file;
    char *path; /* NULL if nothing is being written */
    uint64_t bytes;
    bool is_missing; /* from the directory: it or the directory was removed or moved */
};

enum {
    STORE_NAME_BYTES = 37
};

/* A recording in a store's directory. */
struct store_entry {
    char name[STORE_NAME_BYTES];
    uint64_t bytes;
    double started; /* Unix time, as is the next */
    time_t written;
    bool is_timeline;
};

struct store_entries {
    VEC_FIELDS(struct store_entry);
};

int store_open(struct store *store, const char *path, double most_bytes); /* reports */
void store_close(struct store *store);

/* These report and count their failures, after which the file is left as far as it got. */
void store_create(struct store *store, struct stored_file *stored);
void store_create_timeline(struct store *store, struct stored_file *stored);
void store_append(struct store *store, struct stored_file *stored, const uint8_t *chunk,
                  size_t size);
void store_finish(struct store *store, struct stored_file *stored, bool is_worth_keeping);

/* Call often. Notices when someone removes or replaces the directory, or the file in use. */
void store_poll(struct store *store, struct stored_file *stored);

/* True if the file is missing, or so large that making room would cost much of the past. */
bool store_needs_next_file(const struct store *store, const struct stored_file *stored);

/* Adds its segments and timelines to `entries`, oldest first. Returns 0 or -errno. */
int store_list(const char *directory, struct store_entries *entries);

/* Whether the directory has a segment with such a name as a store gives. */
bool store_is_at(const char *directory);

/*
 * The segment in `directory` that covers the moment `seconds_ago`, or the newest if that is
 * negative. Sets how far into it the moment is. Returns a path to free, or reports and returns
 * NULL.
 */
char *store_find(const char *directory, double seconds_ago, double *seconds_in);
