/*
 * libFuzzer target: any bytes, as the records of a job's files and as one file, through every view.
 */
#include "collector/recording/file.h"
#include "tests/fuzz/views.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The magic parts one file's records from the next one's. */
static void feed_files(struct profile *profile, const uint8_t *at, const uint8_t *end)
{
    for (const uint8_t *next; (next = memmem(at, (size_t)(end - at), RECORDING_MAGIC, MAGIC_BYTES));
         at = next + MAGIC_BYTES) {
        profile->files = 2;
        profile_feed(profile, at, (size_t)(next - at));
        profile_begin_file(profile);
    }
    profile_feed(profile, at, (size_t)(end - at));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct profile profile = {.filter = &(struct filter){0}};

    profile_init(&profile);
    if (size >= MAGIC_BYTES && memcmp(data, RECORDING_MAGIC, MAGIC_BYTES) == 0) {
        FILE *input = fmemopen((void *)data, size, "r");
        recording_read(input, "input", profile_feed, &profile);
        fclose(input);
    } else if (size) {
        feed_files(&profile, data, data + size);
    }
    view_and_free(&profile);
    return 0;
}
