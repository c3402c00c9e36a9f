/* libFuzzer target: any bytes, as a chunk's records and as a file, through every view. */
#include "collector/recording/file.h"
#include "collector/views/advice.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static view *const views[] = {view_text, view_json,     view_folded, view_pprof,
                                  view_html, view_perfetto, view_advice};
    struct profile profile = {.filter = &(struct filter){0}};
    struct estimate estimate;
    FILE *out = fopen("/dev/null", "we");

    profile_init(&profile);
    if (size >= MAGIC_BYTES && memcmp(data, RECORDING_MAGIC, MAGIC_BYTES) == 0) {
        FILE *input = fmemopen((void *)data, size, "r");
        recording_read(input, "input", profile_feed, &profile);
        fclose(input);
    } else if (size) {
        profile_feed(&profile, data, size);
    }
    profile_finish(&profile);
    estimate_compute(&estimate, &profile);
    views[size % COUNT_OF(views)](out, &estimate,
                                  &(struct view_options){.title = "", .details = true});
    estimate_free(&estimate);
    profile_free(&profile);
    fclose(out);
    return 0;
}
