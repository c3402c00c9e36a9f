/* SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only */
/*
 * The part of CUPTI's binary interface that gputap uses, the same in CUPTI 12 and 13. Declaring it
 * here lets gputap build without a CUDA toolkit; tests/abi.c checks every number and offset
 * against NVIDIA's headers.
 */
#pragma once

#include <linux/types.h>

enum cupti_result {
    CUPTI_OK = 0,
    CUPTI_E_INVALID_PARAMETER = 1,
    CUPTI_E_NO_MEMORY = 8,
    CUPTI_E_NO_MORE_RECORDS = 12,
    CUPTI_E_NOT_COMPATIBLE = 14,
    CUPTI_E_NOT_INITIALIZED = 15,
    CUPTI_E_INVALID_KIND = 21,
    CUPTI_E_PRIVILEGES = 35,
    CUPTI_E_ALREADY_SUBSCRIBED = 39,
};

enum cupti_domain {
    CUPTI_DRIVER = 1,
    CUPTI_RUNTIME = 2,
    CUPTI_RESOURCE = 3,
};

enum {
    CUPTI_ENTER = 0,
    CUPTI_EXIT = 1,

    CUPTI_CONTEXT_CREATED = 1,
    CUPTI_CONTEXT_ENDING = 2,
    CUPTI_MODULE_LOADED = 6,
    CUPTI_MODULE_UNLOADING = 7,
    CUPTI_GRAPH_NODE_CREATED = 13,
    CUPTI_KIND_COPY = 1,
    CUPTI_KIND_MEMSET = 2,
    CUPTI_KIND_KERNEL = 3,
    CUPTI_KIND_CONCURRENT_KERNEL = 10,
    CUPTI_KIND_PEER_COPY = 22,
    CUPTI_KIND_STREAM = 37,
    CUPTI_FLUSH_FORCED = 1,

    CUPTI_CHANNEL_COPY = 2,
    CUPTI_MEMORY_PAGEABLE = 1,
    CUPTI_MEMORY_PINNED = 2,
    CUPTI_MEMORY_DEVICE = 3,
    CUPTI_MEMORY_MANAGED = 5,
    CUPTI_MEMORY_MANAGED_STATIC = 7,
};

enum {
    CUPTI_BUFFER_FOR_EACH_THREAD = 9 /* an attribute of one byte */
};

/* Values of cuptiGetVersion. */
enum {
    CUPTI_VERSION_11_8 = 18,
    CUPTI_VERSION_12_0 = 19,
    CUPTI_VERSION_12_8 = 26,
    CUPTI_VERSION_12_9 = 27,
    CUPTI_VERSION_13_0 = 130000,
    CUPTI_VERSION_13_0_UPDATE_1 = 130001,
    CUPTI_VERSION_14_0 = 140000,
};

/* X(domain, callback id, NVIDIA's name for the id, what its parameters look like) */
#define CUPTI_LAUNCH_CALLS(X)                                                                      \
    X(DRIVER, 115, cuLaunch, OPAQUE)                                                               \
    X(DRIVER, 116, cuLaunchGrid, OPAQUE)                                                           \
    X(DRIVER, 117, cuLaunchGridAsync, OPAQUE)                                                      \
    X(DRIVER, 307, cuLaunchKernel, KERNEL)                                                         \
    X(DRIVER, 442, cuLaunchKernel_ptsz, KERNEL)                                                    \
    X(DRIVER, 477, cuLaunchCooperativeKernel, KERNEL)                                              \
    X(DRIVER, 478, cuLaunchCooperativeKernel_ptsz, KERNEL)                                         \
    X(DRIVER, 480, cuLaunchCooperativeKernelMultiDevice, OPAQUE)                                   \
    X(DRIVER, 514, cuGraphLaunch, GRAPH)                                                           \
    X(DRIVER, 515, cuGraphLaunch_ptsz, GRAPH)                                                      \
    X(DRIVER, 652, cuLaunchKernelEx, KERNEL_EX)                                                    \
    X(DRIVER, 653, cuLaunchKernelEx_ptsz, KERNEL_EX)                                               \
    X(RUNTIME, 13, cudaLaunch_v3020, OPAQUE)                                                       \
    X(RUNTIME, 211, cudaLaunchKernel_v7000, OPAQUE)                                                \
    X(RUNTIME, 213, cudaLaunch_ptsz_v7000, OPAQUE)                                                 \
    X(RUNTIME, 214, cudaLaunchKernel_ptsz_v7000, OPAQUE)                                           \
    X(RUNTIME, 269, cudaLaunchCooperativeKernel_v9000, OPAQUE)                                     \
    X(RUNTIME, 270, cudaLaunchCooperativeKernel_ptsz_v9000, OPAQUE)                                \
    X(RUNTIME, 272, cudaLaunchCooperativeKernelMultiDevice_v9000, OPAQUE)                          \
    X(RUNTIME, 311, cudaGraphLaunch_v10000, GRAPH)                                                 \
    X(RUNTIME, 312, cudaGraphLaunch_ptsz_v10000, GRAPH)                                            \
    X(RUNTIME, 430, cudaLaunchKernelExC_v11060, OPAQUE)                                            \
    X(RUNTIME, 431, cudaLaunchKernelExC_ptsz_v11060, OPAQUE)                                       \
    X(RUNTIME, 505, __cudaLaunchKernel_v13000, OPAQUE)                                             \
    X(RUNTIME, 506, __cudaLaunchKernel_ptsz_v13000, OPAQUE)

#define CUPTI_FIRST_RUNTIME_13_CALL 505 /* CUPTI 12 does not know ids from here on */
#define CUPTI_CALL_LIMIT 1024

struct cupti_call { // NOLINT(clang-analyzer-optin.performance.Padding): the layout is CUPTI's
    __u32 site;     /* CUPTI_ENTER or CUPTI_EXIT */
    const char *function;
    const void *parameters;
    const int *result; /* at exit */
    const char *symbol;
    void *context;
    __u32 context_id;
    __u64 *scratch;
    __u32 correlation_id;
};

struct cupti_geometry {
    __u32 grid[3];
    __u32 block[3];
    __u32 shared_bytes;
};

struct cupti_kernel_parameters {
    void *function;
    struct cupti_geometry geometry;
    void *stream;
};

struct cupti_kernel_ex_parameters {
    const struct cupti_geometry *geometry;
    void *function;
};

struct cupti_graph_parameters {
    void *graph, *stream;
};

/* The first 160 bytes of a kernel activity record, which all its versions share. */
struct cupti_kernel {
    __u32 kind;
    __u8 unused_4[2];
    __u16 registers;
    __u8 unused_8[8];
    __u64 start;
    __u64 end;
    __u8 unused_32[8];
    __u32 device;
    __u32 context;
    __u32 stream;
    __u32 grid[3];
    __u32 block[3];
    __u32 static_shared_bytes;
    __u32 dynamic_shared_bytes;
    __u8 unused_84[8];
    __u32 correlation_id;
    __u8 unused_96[8];
    const char *name;
    __u8 unused_112[32];
    __u64 graph_node_id;
    __u8 unused_152[4];
    __u32 graph_id;
};

struct cupti_channel {
    __u32 id, type;
};

struct cupti_queued_kernel {
    struct cupti_kernel kernel;
    __u8 unused_160[8];
    struct cupti_channel channel;
};

/* How the records of copies and memsets begin and end. A memset has no `from` and `to`. */
struct cupti_transfer {
    __u32 kind;
    __u8 direction, from, to, flags;
    __u64 bytes, start, end;
    __u32 device, context, stream;
} __attribute__((packed, aligned(4)));

struct cupti_transfer_tail {
    __u32 graph_id;
    struct cupti_channel channel;
};

struct cupti_copy {
    struct cupti_transfer head;
    __u32 correlation_id;
    __u8 unused_48[24];
    struct cupti_transfer_tail tail;
};

struct cupti_peer_copy {
    struct cupti_transfer head;
    __u8 unused_44[16];
    __u32 correlation_id;
    __u8 unused_64[16];
    struct cupti_transfer_tail tail;
};

struct cupti_stream {
    __u32 kind, context, stream;
    __s32 priority;
    __u32 flag; /* numbered as enum gputap_stream_kind */
};

#ifndef __bpf__
#include <stddef.h>

struct cupti_module {
    __u32 id;
    size_t size;
    const void *cubin;
};

/* What a callback in the domain CUPTI_RESOURCE gets. */
struct cupti_resource {
    void *context, *stream;
    const struct cupti_module *module;
};

typedef void cupti_callback(void *user, __u32 domain, __u32 id, const void *data);
typedef void cupti_buffer_request(__u8 **buffer, size_t *size, size_t *max_records);
typedef void cupti_buffer_done(void *context, __u32 stream, __u8 *buffer, size_t size, size_t used);

/* X(name, parameters): functions that every supported CUPTI has. Each returns a result. */
#define CUPTI_FUNCTIONS(X)                                                                         \
    X(GetVersion, (__u32 * version))                                                               \
    X(GetResultString, (int result, const char **text))                                            \
    X(Subscribe, (void **subscriber, cupti_callback *callback, void *user))                        \
    X(EnableCallback, (__u32 enable, void *subscriber, __u32 domain, __u32 id))                    \
    X(ActivityRegisterCallbacks, (cupti_buffer_request * request, cupti_buffer_done * done))       \
    X(ActivitySetAttribute, (__u32 attribute, size_t * size, void *value))                         \
    X(ActivityEnable, (__u32 kind))                                                                \
    X(ActivityEnableAndDump, (__u32 kind))                                                         \
    X(GetGraphId, (void *graph, __u32 *id))                                                        \
    X(GetCallbackName, (__u32 domain, __u32 id, const char **name))                                \
    X(GetStreamIdEx, (void *context, void *stream, __u8 is_per_thread, __u32 *id))                 \
    X(Finalize, (void))                                                                            \
    X(ActivityDisable, (__u32 kind))                                                               \
    X(ActivityFlushAll, (__u32 flags))                                                             \
    X(ActivityGetNextRecord, (__u8 * buffer, size_t used, struct cupti_kernel * *record))          \
    X(ActivityGetNumDroppedRecords, (void *context, __u32 stream, size_t *dropped))
#endif
