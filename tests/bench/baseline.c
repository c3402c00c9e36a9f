/* What the benchmark compares the agent with. Each function returns 1 if it worked. */
#include <dlfcn.h>
#include <stdlib.h>

#include "common/cupti_abi.h"
#include "common/cupti_find.h"

#define DECLARE(name, parameters)                                                                  \
    typedef int name##_function parameters; // NOLINT(bugprone-macro-*)
CUPTI_FUNCTIONS(DECLARE)
#define CALL(name, ...)                                                                            \
    (((name##_function *)dlsym(library, "cupti" #name))(__VA_ARGS__) == CUPTI_OK)

int subscribe(void), trace_always(void);

enum {
    BUFFER_BYTES = 128 << 10
};

static void *library, *subscriber;

static bool open_library(const char *path, void *context)
{
    (void)context;
    library = dlopen(path, RTLD_NOW);
    return library;
}

static void ignore(void *user, __u32 domain, __u32 id, const void *data)
{
    (void)user, (void)domain, (void)id, (void)data;
}

static bool load(void)
{
    const char *place = getenv("GPUTAP_CUPTI_PATH");

    library = dlopen("libcupti.so.13", RTLD_NOW | RTLD_NOLOAD)
                  ?: dlopen("libcupti.so.12", RTLD_NOW | RTLD_NOLOAD);
    return library || (place ? cupti_find_at(place, 13, open_library, NULL)
                             : cupti_find(13, open_library, NULL));
}

/* The floor: CUPTI is resident, with nothing enabled. */
int subscribe(void)
{
    return load() && CALL(Subscribe, &subscriber, ignore, NULL);
}

static void hand_out(__u8 **buffer, size_t *size, size_t *max_records)
{
    *buffer = malloc(BUFFER_BYTES);
    *size = BUFFER_BYTES;
    *max_records = 0;
}

static void discard(void *context, __u32 stream, __u8 *buffer, size_t size, size_t used)
{
    (void)context, (void)stream, (void)used;
    if (size == BUFFER_BYTES) /* the others are the agent's */
        free(buffer);
}

/* The least that a profiler which traces every kernel can cost: it reads no record. */
int trace_always(void)
{
    return load() && CALL(ActivityRegisterCallbacks, hand_out, discard) &&
           CALL(ActivityEnable, CUPTI_KIND_CONCURRENT_KERNEL);
}
