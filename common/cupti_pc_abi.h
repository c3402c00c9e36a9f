/* CUPTI's interface for PC sampling. tests/abi.c checks it against NVIDIA's headers. */
#pragma once

#include <linux/types.h>
#include <stddef.h>

enum {
    CUPTI_PC_PERIOD = 1,
    CUPTI_PC_REASONS = 2,
    CUPTI_PC_HARDWARE_BUFFER = 4,
    CUPTI_PC_MODE = 5,
    CUPTI_PC_AWAIT_START = 6,
    CUPTI_PC_DATA_BUFFER = 8,
    CUPTI_PC_WORKER_SLEEP_MS = 9,

    CUPTI_PC_CONTINUOUS = 1,
    CUPTI_PC_REASON_NAME_BYTES = 128,
};

/* How the parameters of each call on a context begin. `size` is that of the whole. */
struct cupti_pc_call {
    size_t size;
    void *reserved, *context;
};

struct cupti_pc_count_reasons {
    struct cupti_pc_call call;
    size_t *count;
};

struct cupti_pc_list_reasons {
    struct cupti_pc_call call;
    size_t count;
    __u32 *indices;
    char **names;
};

struct cupti_pc_setting {
    __u32 attribute;
    int result;
    __u64 values[3];
};

struct cupti_pc_configure {
    struct cupti_pc_call call;
    size_t count;
    struct cupti_pc_setting *settings;
};

struct cupti_pc_stall {
    __u32 reason, samples;
};

struct cupti_pc {
    size_t size;
    __u64 cubin_crc, offset;
    __u32 function_index, reserved;
    const char *function;
    size_t stall_count;
    struct cupti_pc_stall *stalls;
    __u32 correlation_id;
};

struct cupti_pc_data {
    size_t size, capacity;
    __u64 samples, dropped;
    size_t count, remaining;
    __u64 range;
    struct cupti_pc *pcs;
    __u64 unattributed;
    __u8 is_buffer_full;
};

struct cupti_pc_get_data {
    struct cupti_pc_call call;
    struct cupti_pc_data *data;
};

struct cupti_pc_source {
    size_t size;
    const void *cubin;
    const char *function;
    size_t cubin_size;
    __u32 line;
    __u64 offset;
    char *file, *directory; /* the caller frees both */
};

struct cupti_cubin_crc {
    size_t size, cubin_size;
    const void *cubin;
    __u64 crc;
};

/* X(name, parameters), as CUPTI_FUNCTIONS has them. */
#define CUPTI_PC_FUNCTIONS(X)                                                                      \
    X(PCSamplingEnable, (struct cupti_pc_call * call))                                             \
    X(PCSamplingDisable, (struct cupti_pc_call * call))                                            \
    X(PCSamplingGetNumStallReasons, (struct cupti_pc_count_reasons * call))                        \
    X(PCSamplingGetStallReasons, (struct cupti_pc_list_reasons * call))                            \
    X(PCSamplingSetConfigurationAttribute, (struct cupti_pc_configure * call))                     \
    X(PCSamplingGetConfigurationAttribute, (struct cupti_pc_configure * call))                     \
    X(PCSamplingGetData, (struct cupti_pc_get_data * call))                                        \
    X(GetSassToSourceCorrelation, (struct cupti_pc_source * call))                                 \
    X(GetCubinCrc, (struct cupti_cubin_crc * call))                                                \
    X(GetDeviceId, (void *context, __u32 *device))
