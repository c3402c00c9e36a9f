#include "collector/commands/output.h"

#include <string.h>

#include "collector/util/fail.h"
#include "collector/util/files.h"

FILE *output_open(const char *path)
{
    if (!path || strcmp(path, "-") == 0)
        return stdout;
    act_as_invoking_user();

    FILE *out = fopen(path, "we");
    int error = errno;
    act_as_self();
    if (!out)
        say("cannot write %s: %s", path, strerror(error));
    return out;
}

int output_close(FILE *out, const char *path)
{
    if (out != stdout && (ferror(out) | fclose(out)))
        return fail(-EIO, "cannot write %s: %s", path, strerror(errno));
    return 0;
}
