#include "collector/import/input.h"

#include "collector/recording/file.h"
#include "collector/util/fail.h"

int input_read(const char *path, chunk_sink *sink, void *context)
{
    FILE *input = strcmp(path, "-") == 0 ? stdin : fopen(path, "rbe");

    if (!input)
        return fail(-errno, "cannot read %s: %s", path, strerror(errno));

    int error = recording_read(input, path, sink, context);
    fclose(input);
    return error;
}
