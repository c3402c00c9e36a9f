/* The little of the CUDA driver's interface that the agent calls. tests/abi.c checks it. */
#pragma once

#include "common/cupti_abi.h"

/* X(NVIDIA's name, its number) */
#define DEVICE_ATTRIBUTES(X)                                                                       \
    X(CLOCK_RATE, 13)                                                                              \
    X(MULTIPROCESSOR_COUNT, 16)                                                                    \
    X(MAX_THREADS_PER_MULTIPROCESSOR, 39)                                                          \
    X(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 81)                                                    \
    X(MAX_REGISTERS_PER_MULTIPROCESSOR, 82)                                                        \
    X(MAX_BLOCKS_PER_MULTIPROCESSOR, 106)                                                          \
    X(RESERVED_SHARED_MEMORY_PER_BLOCK, 111)

enum device_attribute {
#define DECLARE_ATTRIBUTE(name, id) DEVICE_##name = (id),
    DEVICE_ATTRIBUTES(DECLARE_ATTRIBUTE)
};

enum driver_result {
    DRIVER_OK = 0,
    DRIVER_OUT_OF_MEMORY = 2,
    DRIVER_NOT_READY = 600,
    DRIVER_CAPTURE_INVALIDATED = 901, /* this and the next end a capture all the same */
    DRIVER_CAPTURE_UNJOINED = 904,
};

enum {
    DRIVER_EVENT_WITHOUT_TIMING = 2,
    DRIVER_CAPTURE_MODE_RELAXED = 2,
    DRIVER_FIND_LEGACY_STREAM = 1, /* flags of cuGetProcAddress */
    DRIVER_FIND_PER_THREAD_STREAM = 2,
    DRIVER_FUNCTION_SHARED_BYTES = 1,
    DRIVER_FUNCTION_REGISTERS = 4,
    DRIVER_ATTRIBUTE_DEPENDENT_LAUNCH = 6,
    DRIVER_RESOURCE_MULTIPROCESSORS = 1,
    DRIVER_LOCATION_DEVICE = 1,
    DRIVER_KERNEL_NODE = 0,
    DRIVER_CHILD_GRAPH_NODE = 4,
    DRIVER_CONDITIONAL_NODE = 13,
};

#define DRIVER_LEGACY_STREAM ((void *)1)
#define DRIVER_PER_THREAD_STREAM ((void *)2)

struct driver_launch_attribute {
    unsigned id, padding;
    int value;
    char rest[60];
};

/* The first parameter of cuLaunchKernelEx. */
struct driver_launch_config {
    struct cupti_geometry geometry;
    void *stream;
    const struct driver_launch_attribute *attributes;
    unsigned attribute_count;
};

struct driver_kernel_node {
    const void *function; /* or NULL, if `kernel` is set */
    struct cupti_geometry geometry;
    void *arguments[2];
    const void *kernel, *context;
};

/* The start of the third parameter of cuMemCreate. */
struct driver_allocation_properties {
    int type, handle_types, location_type, location_id;
};

struct driver_resource {
    _Alignas(8) char head[96];
    unsigned multiprocessors;
    char rest[44];
};

/* X(name without "cu", parameters). Each returns an enum driver_result. */
#define DRIVER_FUNCTIONS(X)                                                                        \
    X(DriverGetVersion, (int *version))                                                            \
    X(GetProcAddress_v2,                                                                           \
      (const char *name, void **function, int version, __u64 flags, int *status))                  \
    X(DeviceGetCount, (int *count))                                                                \
    X(DeviceGetName, (char *name, int size, int device))                                           \
    X(DeviceGetUuid_v2, (__u8 * uuid, int device))                                                 \
    X(DeviceGetAttribute, (int *value, int attribute, int device))                                 \
    X(DevicePrimaryCtxGetState, (int device, unsigned *flags, int *is_active))                     \
    X(DevicePrimaryCtxRetain, (void **context, int device))                                        \
    X(DevicePrimaryCtxRelease_v2, (int device))                                                    \
    X(CtxGetCurrent, (void **context))                                                             \
    X(CtxSetCurrent, (void *context))                                                              \
    X(CtxGetDevice, (int *device))                                                                 \
    X(MemGetInfo_v2, (size_t * available, size_t * total))                                         \
    X(ThreadExchangeStreamCaptureMode, (int *mode))                                                \
    X(StreamIsCapturing, (void *stream, int *status))                                              \
    X(StreamGetCaptureInfo_v3, (void *stream, int *status, __u64 *id, void **graph,                \
                                const void **nodes, const void **edges, size_t *count))            \
    X(StreamQuery, (void *stream))                                                                 \
    X(StreamGetId, (void *stream, __u64 *id))                                                      \
    X(EventCreate, (void **event, unsigned flags))                                                 \
    X(EventRecord, (void *event, void *stream))                                                    \
    X(EventQuery, (void *event))                                                                   \
    X(EventElapsedTime, (float *milliseconds, void *start, void *end))                             \
    X(EventDestroy_v2, (void *event))                                                              \
    X(GraphGetNodes, (void *graph, void **nodes, size_t *count))                                   \
    X(GraphNodeGetType, (void *node, int *type))                                                   \
    X(GraphKernelNodeGetParams_v2, (void *node, struct driver_kernel_node *kernel))                \
    X(FuncGetAttribute, (int *value, int attribute, const void *function))                         \
    X(KernelGetAttribute, (int *value, int attribute, const void *kernel, int device))             \
    X(FuncGetName, (const char **name, const void *function))                                      \
    X(KernelGetName, (const char **name, const void *kernel))

/* The same, for those of CUDA 12.4's green contexts. */
#define DRIVER_GREEN_FUNCTIONS(X)                                                                  \
    X(StreamGetGreenCtx, (void *stream, void **green_context))                                     \
    X(GreenCtxGetDevResource, (void *green_context, struct driver_resource *resource, int type))
