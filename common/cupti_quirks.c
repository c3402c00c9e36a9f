#include "common/cupti_quirks.h"

#include <stdio.h>

#include "common/base.h"
#include "common/cupti_abi.h"

enum {
    QUIRKS_OF_12 = QUIRK_CANNOT_STOP_TRACING | QUIRK_LACKS_RUNTIME_13_CALLS,
    QUIRKS_OF_13 = QUIRK_LEAKS_AT_TRANSFER_NODES | QUIRK_LEAKS_AT_EAGER_LAUNCHES |
                   QUIRK_LEAKS_PER_THREAD_BUFFERS,
};

/* Each row holds from its version up to that of the next. docs/cupti.md has the evidence. */
static const struct {
    unsigned from, quirks;
} versions[] = {
    {0, QUIRK_UNSUPPORTED},
    {CUPTI_VERSION_12_0, QUIRKS_OF_12 | QUIRK_CRASHES_ON_LATE_START | QUIRK_CANNOT_VISIT},
    {CUPTI_VERSION_12_8, QUIRKS_OF_12},
    {CUPTI_VERSION_12_9,
     QUIRKS_OF_12 | QUIRK_FAILS_THREADED_GRAPHS | QUIRK_LEAKS_AT_TRANSFER_NODES},
    {CUPTI_VERSION_13_0, QUIRKS_OF_13 | QUIRK_CANNOT_STOP_TRACING},
    {CUPTI_VERSION_13_0_UPDATE_1, QUIRKS_OF_13},
    {CUPTI_VERSION_14_0, QUIRK_UNSUPPORTED},
};

bool cupti_has_quirk(unsigned version, unsigned quirks)
{
    size_t row = COUNT_OF(versions) - 1;

    while (version < versions[row].from)
        row--;
    return versions[row].quirks & quirks;
}

const char *cupti_version_name(unsigned version, char name[static 32])
{
    static const char *const twelve[] = {"12.0 or 12.1", "12.2", "12.3", "12.4", "12.5",
                                         "12.6",         "12.7", "12.8", "12.9", "12.9 Update 1"};

    if (version >= CUPTI_VERSION_13_0 && version % 100)
        snprintf(name, 32, "%u.%u Update %u", version / 10000, version / 100 % 100, version % 100);
    else if (version >= CUPTI_VERSION_13_0)
        snprintf(name, 32, "%u.%u", version / 10000, version / 100 % 100);
    else if (version - CUPTI_VERSION_12_0 < COUNT_OF(twelve))
        snprintf(name, 32, "%s", twelve[version - CUPTI_VERSION_12_0]);
    else if (version == CUPTI_VERSION_11_8)
        snprintf(name, 32, "11.8");
    else
        snprintf(name, 32, "with API version %u", version);
    return name;
}
