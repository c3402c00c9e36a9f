#include "collector/profile/load.h"

#include <ctype.h>

#include "collector/import/input.h"
#include "collector/profile/process.h"
#include "collector/profile/reader.h"
#include "collector/util/fail.h"

static int feed_both(void *context, const uint8_t *chunk, size_t size)
{
    struct profile *profile = context;

    if (profile->all_kernels)
        profile_feed(profile->all_kernels, chunk, size);
    return profile_feed(profile, chunk, size);
}

/*
 * What the files so far say of the whole: it is as long as the longest, and as sound as the worst.
 */
struct whole {
    size_t files;
    bool ended;
    uint32_t flags;
    uint64_t duration_ns;
};

/* From "rank7.json", "job-1-rank-007.gputap" and the like, as a string id; or 0. */
static uint32_t rank_in_name(struct profile *profile, const char *path)
{
    const char *word = strcasestr(basename(path), "rank");
    const char *digits = word ? word + strlen("rank") + strspn(word + strlen("rank"), "-_") : "";

    while (digits[0] == '0' && isdigit((unsigned char)digits[1]))
        digits++;
    return table_intern(&profile->strings, digits, strspn(digits, "0123456789"));
}

static void begin_file(struct profile *profile, const char *path)
{
    profile_begin_file(profile);
    profile->reading.named_rank = profile->files > 1 ? rank_in_name(profile, path) : 0;
}

static int load_file(struct profile *profile, const char *path, struct whole *whole)
{
    begin_file(profile, path);
    if (profile->all_kernels)
        begin_file(profile->all_kernels, path);

    int error = input_read(path, feed_both, profile);
    processes_end_file(profile);
    if (error)
        return error;
    if (!profile->ended)
        say("warning: %s is cut short or damaged; showing its first %.1f s", path,
            to_seconds(profile->duration_ns));
    *whole = (struct whole){whole->files + 1, whole->ended && profile->ended,
                            whole->flags & profile->flags,
                            MAX(whole->duration_ns, profile->duration_ns)};
    return 0;
}

static void finish(struct profile *profile, const struct whole *whole)
{
    profile->ended = whole->ended;
    profile->flags = whole->flags;
    profile->duration_ns = whole->duration_ns;
    profile_finish(profile);
}

int profile_load_files(struct profile *profile, const struct input_files *files)
{
    struct whole whole = {.ended = true, .flags = UINT32_MAX};

    profile->files = files->count;
    if (profile->all_kernels)
        profile->all_kernels->files = files->count;
    vec_each (file, files) {
        int error = load_file(profile, file->path, &whole);

        if (error && !file->directory)
            return error;
        profile->files_left_out += error != 0;
    }
    if (!whole.files)
        return fail(-EISDIR, "cannot read %s: %s, and none of its files is a recording or a trace",
                    files->at[0].directory, strerror(EISDIR));
    finish(profile, &whole);
    if (profile->all_kernels)
        finish(profile->all_kernels, &whole);
    return 0;
}

int profile_load(struct profile *profile, const char *path)
{
    return profile_load_files(
        profile, &(struct input_files){&(struct input_file){(char *)path, NULL}, 1, 1});
}
