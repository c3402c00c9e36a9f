/*
 * The exported entry points, and the ones that cuGetProcAddress gives. As on the real driver, the
 * two have different addresses.
 */
#include <string.h>

#include "common/base.h"
#include "tests/sim/driver/calls.h"

enum {
    SYMBOL_NOT_FOUND = 1,
    ELAPSED_TIME_V2_SINCE = 12080,
};

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are lists, or empty
/* Callbacks get the first two parameters, which is where streams, events and graphs are. */
#define TWO_WORDS(first, second, ...) (uintptr_t)(first + 0), (uintptr_t)(second + 0)
#define FIRST_WORDS(...) TWO_WORDS(__VA_ARGS__, , )

#define BODY(name, shown, number, call_kind, names, per_thread)                                    \
    {                                                                                              \
        const uintptr_t words[] = {FIRST_WORDS names};                                             \
        struct call call = {                                                                       \
            {{.function = shown, .parameters = words}, CUPTI_DRIVER, .id = number},                \
            CALL_##call_kind,                                                                      \
            .is_per_thread = per_thread};                                                          \
        return call_leave(&call, call_enter(&call) ?: do_##name names);                            \
    }

#define DEFINE(name, id, kind, parameters, names)                                                  \
    int name parameters BODY(name, #name, id, kind, names,                                         \
                             false) static int found_##name parameters                             \
    BODY(name, #name, id, kind, names, false)

#define DEFINE_BOTH(name, id, kind, parameters, names, other_id)                                   \
    DEFINE(name, id, kind, parameters, names)                                                      \
    int name##_ptsz parameters BODY(name, #name "_ptsz", other_id, kind, names,                    \
                                    true) static int found_##name##_ptsz parameters                \
    BODY(name, #name "_ptsz", other_id, kind, names, true)
// NOLINTEND(bugprone-macro-parentheses)

SIM_ENTRY_POINTS(DEFINE, DEFINE_BOTH)

static const struct entry_point {
    const char *name;
    void *function, *per_thread;
} entry_points[] = {
#define LIST(name, ...) {#name, found_##name, found_##name},
#define LIST_BOTH(name, ...) {#name, found_##name, found_##name##_ptsz},
    SIM_ENTRY_POINTS(LIST, LIST_BOTH)};

/* It takes names without a version's suffix, and gives the newest version that is old enough. */
int do_cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags,
                           int *status)
{
    if (!name || !function || version > SIM_DRIVER_VERSION || flags > SIM_LOOK_UP_PER_THREAD)
        return SIM_E_INVALID_VALUE;
    *function = NULL;
    for (size_t i = 0; i < COUNT_OF(entry_points); i++) {
        const struct entry_point *each = &entry_points[i];
        size_t length = strcspn(each->name, "_");

        if (each->function == found_cuEventElapsedTime_v2 && version < ELAPSED_TIME_V2_SINCE)
            continue;
        if (strncmp(name, each->name, length) == 0 && !name[length])
            *function = flags == SIM_LOOK_UP_PER_THREAD ? each->per_thread : each->function;
    }
    if (status)
        *status = *function ? 0 : SYMBOL_NOT_FOUND;
    return SIM_OK;
}
