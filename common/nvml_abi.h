/* The part of NVML that gputap uses. tests/abi_hardware.c checks it against NVIDIA's header. */
#pragma once

#include <linux/types.h>

enum {
    NVML_E_UNSUPPORTED = 3,
    NVML_E_DENIED = 4,
    NVML_E_NO_SUCH_GPU = 6,
    NVML_E_TOO_MANY = 7,

    NVML_SM_CLOCK = 1,
    NVML_MEMORY_CLOCK = 2,
    NVML_GPU_SENSOR = 0,

    NVML_GPM_VERSION = 1,
    NVML_GPM_SM = 2,
    NVML_GPM_TENSOR = 5,
    NVML_GPM_BANDWIDTH = 10,
    NVML_GPM_ROOM = 1024, /* NVIDIA's array of metrics grows with each release */
};

/* Why a clock is below its highest. */
enum nvml_reason {
    NVML_REASON_IDLE = 1 << 0,
    NVML_REASON_SETTING = 1 << 1,
    NVML_REASON_POWER_CAP = 1 << 2,
    NVML_REASON_HARDWARE = 1 << 3,
    NVML_REASON_SYNC_BOOST = 1 << 4,
    NVML_REASON_WARM = 1 << 5,
    NVML_REASON_HOT = 1 << 6,
    NVML_REASON_POWER_BRAKE = 1 << 7,
    NVML_REASON_DISPLAY = 1 << 8,
};

struct nvml_utilization {
    __u32 gpu, memory; /* percent */
};

struct nvml_memory {
    __u32 version;
    __u64 total, reserved, free, used;
};

#define NVML_MEMORY_VERSION ((__u32)sizeof(struct nvml_memory) | 2U << 24)
#define NVML_UNKNOWN_BYTES (~0ULL)

struct nvml_process {
    __u32 pid;
    __u64 bytes;
    __u32 gpu_instance, compute_instance;
};

struct nvml_gpm_support {
    __u32 version, is_supported;
};

struct nvml_gpm_metric {
    __u32 id;
    int result;
    double percent;
    char *names[3];
};

struct nvml_gpm_query {
    __u32 version, count;
    void *before, *after;
    struct nvml_gpm_metric metrics[NVML_GPM_ROOM];
};

/* Each has the prefix "nvml", and returns 0 or an error. */
#define NVML_FUNCTIONS(X)                                                                          \
    X(Init_v2, (void))                                                                             \
    X(DeviceGetHandleByUUID, (const char *uuid, void **gpu))                                       \
    X(DeviceGetDeviceHandleFromMigDeviceHandle, (void *instance, void **gpu))                      \
    X(DeviceGetGpuInstanceId, (void *instance, unsigned *id))                                      \
    X(DeviceGetUtilizationRates, (void *gpu, struct nvml_utilization *rates))                      \
    X(DeviceGetMemoryInfo_v2, (void *gpu, struct nvml_memory *memory))                             \
    X(DeviceGetComputeRunningProcesses_v3, (void *gpu, unsigned *count, struct nvml_process *all)) \
    X(DeviceGetPowerUsage, (void *gpu, unsigned *milliwatts))                                      \
    X(DeviceGetEnforcedPowerLimit, (void *gpu, unsigned *milliwatts))                              \
    X(DeviceGetPowerManagementDefaultLimit, (void *gpu, unsigned *milliwatts))                     \
    X(DeviceGetClockInfo, (void *gpu, int clock, unsigned *megahertz))                             \
    X(DeviceGetMaxClockInfo, (void *gpu, int clock, unsigned *megahertz))

/* Older drivers lack some of these, and NVIDIA has deprecated others. */
#define NVML_OPTIONAL_FUNCTIONS(X)                                                                 \
    X(DeviceGetTemperature, (void *gpu, int sensor, unsigned *celsius))                            \
    X(DeviceGetCurrentClocksEventReasons, (void *gpu, __u64 *reasons))                             \
    X(DeviceGetCurrentClocksThrottleReasons, (void *gpu, __u64 *reasons))

#define NVML_GPM_FUNCTIONS(X)                                                                      \
    X(GpmQueryDeviceSupport, (void *gpu, struct nvml_gpm_support *support))                        \
    X(GpmSampleAlloc, (void **sample))                                                             \
    X(GpmSampleGet, (void *gpu, void *sample))                                                     \
    X(GpmMigSampleGet, (void *gpu, unsigned instance, void *sample))                               \
    X(GpmMetricsGet, (struct nvml_gpm_query * query))
