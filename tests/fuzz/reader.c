/* libFuzzer target: any bytes, as a chunk's records and as a file, through every view. */
#include "collector/recording/file.h"
#include "tests/fuzz/views.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct profile profile = {.filter = &(struct filter){0}};

    profile_init(&profile);
    if (size >= MAGIC_BYTES && memcmp(data, RECORDING_MAGIC, MAGIC_BYTES) == 0) {
        FILE *input = fmemopen((void *)data, size, "r");
        recording_read(input, "input", profile_feed, &profile);
        fclose(input);
    } else if (size) {
        profile_feed(&profile, data, size);
    }
    view_and_free(&profile);
    return 0;
}
