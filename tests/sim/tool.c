/*
 * Another profiler, which counts kernels. As libsimtool.so it is linked to CUPTI, like
 * torch.profiler. As libsimproton.so, built with LIKE_PROTON, it looks CUPTI up and insists on it.
 */
#include <dlfcn.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/sim/cupti.h"

/* Gives CUPTI's result. */
int tool_start(void);

/* Gives the number of kernels seen. */
long tool_stop(void);

#ifdef LIKE_PROTON
static void *look_up(const char *name)
{
    char path[PATH_MAX];
    Dl_info self;

    if (!dladdr(look_up, &self))
        abort();
    snprintf(path, sizeof path, "%.*s/libcupti.so.13",
             (int)(strrchr(self.dli_fname, '/') - self.dli_fname), self.dli_fname);
    return dlsym(dlopen(getenv("SIM_PROTON_CUPTI") ?: path, RTLD_NOW), name);
}

#define CUPTI(name) ((__typeof__(&cupti##name))look_up("cupti" #name))
#else
#define CUPTI(name) cupti##name
#endif

enum {
    BUFFER_BYTES = 1 << 16
};

static void *subscriber;
static atomic_long kernels;

static void ignore_call(void *user, __u32 domain, __u32 id, const void *data)
{
    (void)user, (void)domain, (void)id, (void)data;
}

static void lend_buffer(__u8 **buffer, size_t *size, size_t *max_records)
{
    *buffer = malloc(BUFFER_BYTES);
    *size = BUFFER_BYTES;
    *max_records = 0;
}

static void read_buffer(void *context, __u32 stream, __u8 *buffer, size_t size, size_t used)
{
    __typeof__(&cuptiActivityGetNextRecord) next = CUPTI(ActivityGetNextRecord);

    (void)context, (void)stream, (void)size;
    for (struct cupti_kernel *record = NULL; next(buffer, used, &record) == CUPTI_OK;)
        kernels += record->kind == CUPTI_KIND_CONCURRENT_KERNEL;
    free(buffer);
}

int tool_start(void)
{
    int result = CUPTI(Subscribe)(&subscriber, ignore_call, NULL);

#ifdef LIKE_PROTON
    if (result) {
        fprintf(stderr, "simulated Proton: cuptiSubscribe failed with error %d\n", result);
        abort();
    }
#endif
    kernels = 0;
    result = result ?: CUPTI(EnableDomain)(1, subscriber, CUPTI_RUNTIME);
    result = result ?: CUPTI(ActivityRegisterCallbacks)(lend_buffer, read_buffer);
    return result ?: CUPTI(ActivityEnable)(CUPTI_KIND_CONCURRENT_KERNEL);
}

long tool_stop(void)
{
    __u32 version = 0;

    CUPTI(GetVersion)(&version);
    if (version >= CUPTI_VERSION_13_0_UPDATE_1) /* the simulator's older ones would abort */
        CUPTI(ActivityDisable)(CUPTI_KIND_CONCURRENT_KERNEL);
    CUPTI(ActivityFlushAll)(CUPTI_FLUSH_FORCED);
    CUPTI(Unsubscribe)(subscriber);
    return kernels;
}
