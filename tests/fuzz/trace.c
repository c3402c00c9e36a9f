/* libFuzzer target: any bytes, as a trace of torch.profiler's, through every view. */
#include <sys/mman.h>
#include <unistd.h>

#include "collector/import/input.h"
#include "collector/util/files.h"
#include "tests/fuzz/views.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct profile profile = {.filter = &(struct filter){0}};
    int fd = memfd_create("trace", MFD_CLOEXEC);
    char *path = format_text("/proc/self/fd/%d", fd);

    if (write_all(fd, data, size))
        abort();
    profile_init(&profile);
    input_read(path, profile_feed, &profile);
    /* Whatever a trace holds, the records that it becomes are sound. */
    if (profile.damaged && profile_has_flag(&profile, PROCESS_IMPORTED))
        abort();
    view_and_free(&profile);
    free(path);
    close(fd);
    return 0;
}
