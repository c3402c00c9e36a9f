/*
 * One process's running totals for /metrics. A few of its kernels have series of their own, and the
 * rest share one, so that no choice of names can make more series, at once or over time.
 */
#pragma once

#include "collector/util/vec.h"

#define UNKNOWN_DEVICE UINT32_MAX
#define OTHER_KERNELS "[other]"

enum {
    KERNEL_LABEL_BYTES = 256,
    GPU_UUID_BYTES = 48,
};

struct usage {
    double launches, gpu_ns;
};

struct gpu_series {
    uint32_t device; /* the process's own ordinal, or UNKNOWN_DEVICE */
    char uuid[GPU_UUID_BYTES];
    struct usage total, other;
};

struct kernel_series {
    char *name;
    uint32_t gpu; /* in `gpus` */
    struct usage usage;
    double recent_ns; /* it fades; the least busy series gives way to a much busier kernel */
};

/* Shared by all processes. */
struct series_limits {
    size_t per_process, left;
};

struct series {
    VEC(struct gpu_series) gpus;
    VEC(struct kernel_series) kernels;
    double replacements; /* made, less those that time has forgiven */
};

/* What a kernel has added in the last `seconds`. */
struct increment {
    const char *name, *uuid;
    uint32_t device;
    struct usage usage;
    double seconds;
};

/* Give the largest increments first. */
void series_add(struct series *series, struct series_limits *limits,
                const struct increment *increment);
void series_age(struct series *series, double seconds);
void series_free(struct series *series, struct series_limits *limits);

/* What a kernel is called in a label: its whole name if that fits, and else its short one. */
void kernel_label(char label[static KERNEL_LABEL_BYTES], const char *name);

static inline void usage_add(struct usage *sum, struct usage more)
{
    sum->launches += more.launches;
    sum->gpu_ns += more.gpu_ns;
}
