#include "collector/serve/series.h"

#include <math.h>

#include "collector/util/demangle.h"
#include "collector/util/escape.h"

#define MEMORY_SECONDS 30.0
#define SECONDS_PER_REPLACEMENT 60.0
#define MUCH_BUSIER 2

enum {
    MOST_GPUS = 16
};

void kernel_label(char label[static KERNEL_LABEL_BYTES], const char *name)
{
    char *short_name = strlen(name) < KERNEL_LABEL_BYTES ? NULL : shorten(name);

    printable_copy(label, KERNEL_LABEL_BYTES, short_name ?: name);
    free(short_name);
}

static uint32_t place_of(const struct series *series, uint32_t device)
{
    uint32_t place = 0;

    while (place < series->gpus.count && series->gpus.at[place].device != device)
        place++;
    return place;
}

static uint32_t find_gpu(struct series *series, const struct increment *increment)
{
    uint32_t device =
        place_of(series, increment->device) < MOST_GPUS ? increment->device : UNKNOWN_DEVICE;
    uint32_t place = place_of(series, device);

    if (place == series->gpus.count)
        vec_push(&series->gpus, (struct gpu_series){.device = device});
    if (device != UNKNOWN_DEVICE && !*series->gpus.at[place].uuid)
        printable_copy(series->gpus.at[place].uuid, GPU_UUID_BYTES, increment->uuid);
    return place;
}

/* Returns the kernel's series, which may be new, or NULL if it must share. */
static struct kernel_series *find_kernel(struct series *series, struct series_limits *limits,
                                         const struct increment *increment, uint32_t gpu)
{
    double recent_ns =
        increment->usage.gpu_ns * MAX(MEMORY_SECONDS / MAX(increment->seconds, 1), 1);
    struct kernel_series *chosen = NULL;

    vec_each (kernel, &series->kernels) {
        if (kernel->gpu == gpu && strcmp(kernel->name, increment->name) == 0)
            return kernel;
        if (!chosen || kernel->recent_ns < chosen->recent_ns)
            chosen = kernel;
    }
    if (series->kernels.count < limits->per_process && limits->left) {
        limits->left--;
        vec_push(&series->kernels, (struct kernel_series){0});
        chosen = &series->kernels.at[series->kernels.count - 1];
    } else if (chosen && recent_ns > MUCH_BUSIER * chosen->recent_ns &&
               series->replacements + 1 <= (double)limits->per_process) {
        series->replacements++;
        free(chosen->name);
    } else {
        return NULL;
    }
    *chosen = (struct kernel_series){format_text("%s", increment->name), gpu,
                                     .recent_ns = recent_ns - increment->usage.gpu_ns};
    return chosen;
}

void series_add(struct series *series, struct series_limits *limits,
                const struct increment *increment)
{
    uint32_t gpu = find_gpu(series, increment);
    struct kernel_series *kernel = strcmp(increment->name, OTHER_KERNELS) == 0
                                       ? NULL
                                       : find_kernel(series, limits, increment, gpu);

    usage_add(&series->gpus.at[gpu].total, increment->usage);
    usage_add(kernel ? &kernel->usage : &series->gpus.at[gpu].other, increment->usage);
    if (kernel)
        kernel->recent_ns += increment->usage.gpu_ns;
}

void series_age(struct series *series, double seconds)
{
    double kept = exp(-seconds / MEMORY_SECONDS);

    vec_each (kernel, &series->kernels)
        kernel->recent_ns *= kept;
    series->replacements = MAX(series->replacements - seconds / SECONDS_PER_REPLACEMENT, 0);
}

void series_free(struct series *series, struct series_limits *limits)
{
    limits->left += series->kernels.count;
    vec_each (kernel, &series->kernels)
        free(kernel->name);
    vec_free(&series->kernels);
    vec_free(&series->gpus);
}
