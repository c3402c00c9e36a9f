/* CUPTI's interface for PM sampling. tests/abi_hardware.c checks it against NVIDIA's headers. */
#pragma once

#include <linux/types.h>
#include <stddef.h>

enum {
    CUPTI_PM_PROFILER = 1,

    CUPTI_PM_EVERY_CYCLES = 0,
    CUPTI_PM_EVERY_NS = 1,
    CUPTI_PM_KEEP_LATEST = 1,
    CUPTI_PM_IMAGE_FULL = 1,
};

/* How the parameters of each call begin. `size` goes up to the end of their last field. */
struct cupti_pm_call {
    size_t size;
    void *reserved;
};

/* Bytes in a layout that only CUPTI knows. Some calls have the size first. */
struct cupti_image {
    __u8 *bytes;
    size_t size;
};

struct cupti_pm_chip {
    struct cupti_pm_call call;
    size_t device;
    const char *name;
};

struct cupti_pm_availability {
    struct cupti_pm_call call;
    size_t device, size;
    __u8 *bytes;
};

/* The host object turns names of metrics into counters, and counts back into metrics. */
struct cupti_pm_new_host {
    struct cupti_pm_call call;
    int profiler;
    const char *chip;
    const __u8 *availability;
    void *host;
};

struct cupti_pm_add_metrics {
    struct cupti_pm_call call;
    void *host;
    const char *const *names;
    size_t count;
};

struct cupti_pm_image_size {
    struct cupti_pm_call call;
    void *host;
    size_t size;
};

/* `object` is a host for a configuration image, and a sampler for a data image. */
struct cupti_pm_fill_image {
    struct cupti_pm_call call;
    void *object;
    size_t size;
    __u8 *bytes;
};

struct cupti_pm_passes {
    struct cupti_pm_call call;
    size_t size;
    __u8 *bytes;
    size_t passes;
};

struct cupti_pm_enable {
    struct cupti_pm_call call;
    size_t device;
    void *sampler;
};

/* For a call that takes only a host or a sampler. */
struct cupti_pm_object {
    struct cupti_pm_call call;
    void *object;
};

struct cupti_pm_configure {
    struct cupti_pm_call call;
    void *sampler;
    size_t size;
    const __u8 *bytes;
    size_t buffer_bytes;
    __u64 interval;
    int trigger, when_full;
};

struct cupti_pm_data_size {
    struct cupti_pm_call call;
    void *sampler;
    const char *const *names;
    size_t count;
    __u32 most_samples;
    size_t size;
};

struct cupti_pm_decode {
    struct cupti_pm_call call;
    void *sampler;
    struct cupti_image data;
    int stop_reason;
    __u8 has_overflowed;
};

#define CUPTI_PM_DECODE_SIZE (offsetof(struct cupti_pm_decode, has_overflowed) + 1)

struct cupti_pm_count {
    struct cupti_pm_call call;
    struct cupti_image data;
    size_t total, populated, completed;
};

struct cupti_pm_times {
    struct cupti_pm_call call;
    void *sampler;
    struct cupti_image data;
    size_t index;
    __u64 start, end;
};

struct cupti_pm_evaluate {
    struct cupti_pm_call call;
    void *host;
    struct cupti_image data;
    size_t index;
    const char *const *names;
    size_t count;
    double *values;
};

/* Each has the prefix "cupti", takes a pointer to that struct, and returns 0 or an error. */
#define CUPTI_PM_FUNCTIONS(X)                                                                      \
    X(ProfilerInitialize, cupti_pm_call)                                                           \
    X(DeviceGetChipName, cupti_pm_chip)                                                            \
    X(PmSamplingGetCounterAvailability, cupti_pm_availability)                                     \
    X(ProfilerHostInitialize, cupti_pm_new_host)                                                   \
    X(ProfilerHostDeinitialize, cupti_pm_object)                                                   \
    X(ProfilerHostConfigAddMetrics, cupti_pm_add_metrics)                                          \
    X(ProfilerHostGetConfigImageSize, cupti_pm_image_size)                                         \
    X(ProfilerHostGetConfigImage, cupti_pm_fill_image)                                             \
    X(ProfilerHostGetNumOfPasses, cupti_pm_passes)                                                 \
    X(PmSamplingEnable, cupti_pm_enable)                                                           \
    X(PmSamplingSetConfig, cupti_pm_configure)                                                     \
    X(PmSamplingGetCounterDataSize, cupti_pm_data_size)                                            \
    X(PmSamplingCounterDataImageInitialize, cupti_pm_fill_image)                                   \
    X(PmSamplingStart, cupti_pm_object)                                                            \
    X(PmSamplingDecodeData, cupti_pm_decode)                                                       \
    X(PmSamplingGetCounterDataInfo, cupti_pm_count)                                                \
    X(PmSamplingCounterDataGetSampleInfo, cupti_pm_times)                                          \
    X(ProfilerHostEvaluateToGpuValues, cupti_pm_evaluate)                                          \
    X(PmSamplingStop, cupti_pm_object)                                                             \
    X(PmSamplingDisable, cupti_pm_object)
