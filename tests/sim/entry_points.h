/* The simulated driver's public interface, with the real driver's signatures and numbers. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/cupti_abi.h"

enum sim_result {
    SIM_OK = 0,
    SIM_E_INVALID_VALUE = 1,
    SIM_E_OUT_OF_MEMORY = 2,
    SIM_E_NOT_INITIALIZED = 3,
    SIM_E_INVALID_DEVICE = 101,
    SIM_E_INVALID_CONTEXT = 201,
    SIM_E_INVALID_HANDLE = 400,
    SIM_E_ILLEGAL_STATE = 401,
    SIM_E_NOT_FOUND = 500,
    SIM_E_NOT_READY = 600,
    SIM_E_CONTEXT_IS_DESTROYED = 709,
    SIM_E_CAPTURE_UNSUPPORTED = 900,
    SIM_E_UPDATE_FAILURE = 910,
};

enum {
    SIM_DRIVER_VERSION = 13000,
    SIM_LOOK_UP_PER_THREAD = 2, /* a flag of cuGetProcAddress */
    SIM_DEPENDENT_LAUNCH = 6,   /* CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION */
    SIM_CAPTURE_GLOBAL = 0,
    SIM_CAPTURE_RELAXED = 2,
};

struct sim_launch_attribute {
    int id, unused;
    int value[16];
};

struct sim_launch_config {
    struct cupti_geometry geometry;
    void *stream;
    const struct sim_launch_attribute *attributes;
    unsigned attribute_count;
};

struct sim_device_launch {
    void *function;
    struct cupti_geometry geometry;
    void *stream;
    void **arguments;
};

struct sim_kernel_node {
    void *function;
    struct cupti_geometry geometry;
    void *rest[4];
};

struct sim_update_result {
    int result;
    void *nodes[2];
};

#define SIM_SHAPE                                                                                  \
    unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y,         \
        unsigned block_z, unsigned shared_bytes
#define SIM_SHAPE_NAMES grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes

/*
 * X(name, callback id, kind, parameters, their names). PER_THREAD has a _ptsz variant too, whose
 * callback id comes last. driver/calls.h describes the kinds.
 */
// clang-format off
#define SIM_ENTRY_POINTS(X, PER_THREAD) \
    X(cuInit, 1, EARLY, (unsigned flags), (flags)) \
    X(cuDriverGetVersion, 2, EARLY, (int *version), (version)) \
    X(cuGetProcAddress_v2, 677, EARLY, \
      (const char *name, void **function, int version, uint64_t flags, int *status), \
      (name, function, version, flags, status)) \
    X(cuDeviceGetCount, 4, QUICK, (int *count), (count)) \
    X(cuDeviceGetName, 5, QUICK, (char *name, int size, int device), (name, size, device)) \
    X(cuDeviceGetUuid_v2, 647, QUICK, (unsigned char *uuid, int device), (uuid, device)) \
    X(cuDeviceGetAttribute, 9, QUICK, (int *value, int attribute, int device), \
      (value, attribute, device)) \
    X(cuDevicePrimaryCtxGetState, 392, QUICK, (int device, unsigned *flags, int *is_active), \
      (device, flags, is_active)) \
    X(cuDevicePrimaryCtxRetain, 386, SLOW, (void **context, int device), (context, device)) \
    X(cuDevicePrimaryCtxRelease_v2, 544, SLOW, (int device), (device)) \
    X(cuDevicePrimaryCtxReset_v2, 545, SLOW, (int device), (device)) \
    X(cuCtxDestroy_v2, 322, SLOW, (void *context), (context)) \
    X(cuCtxGetCurrent, 304, QUICK, (void **context), (context)) \
    X(cuCtxSetCurrent, 303, QUICK, (void *context), (context)) \
    X(cuCtxGetDevice, 16, QUICK, (int *device), (device)) \
    X(cuCtxSynchronize, 17, SLOW, (void), ()) \
    X(cuCtxRecordEvent, 755, SLOW, (void *context, void *event), (context, event)) \
    X(cuMemGetInfo_v2, 242, SLOW, (size_t *available, size_t *total), (available, total)) \
    X(cuMemAlloc_v2, 243, SLOW, (uint64_t *address, size_t bytes), (address, bytes)) \
    X(cuMemAllocPitch_v2, 244, SLOW, \
      (uint64_t *address, size_t *pitch, size_t width, size_t height, unsigned element_bytes), \
      (address, pitch, width, height, element_bytes)) \
    X(cuMemFree_v2, 245, SLOW, (uint64_t address), (address)) \
    PER_THREAD(cuMemAllocAsync, 598, SLOW, (uint64_t *address, size_t bytes, void *stream), \
      (address, bytes, stream), 599) \
    PER_THREAD(cuMemFreeAsync, 600, SLOW, (uint64_t address, void *stream), \
      (address, stream), 601) \
    X(cuMemCreate, 549, SLOW, \
      (uint64_t *handle, size_t bytes, const void *properties, uint64_t flags), \
      (handle, bytes, properties, flags)) \
    X(cuMemRelease, 550, SLOW, (uint64_t handle), (handle)) \
    X(cuMemMap, 551, SLOW, \
      (uint64_t address, size_t bytes, size_t offset, uint64_t handle, uint64_t flags), \
      (address, bytes, offset, handle, flags)) \
    X(cuMemUnmap, 552, SLOW, (uint64_t address, size_t bytes), (address, bytes)) \
    X(cuMemRetainAllocationHandle, 565, SLOW, (uint64_t *handle, void *address), \
      (handle, address)) \
    X(cuModuleUnload, 22, SLOW, (void *module), (module)) \
    X(cuFuncGetName, 718, QUICK, (const char **name, void *function), (name, function)) \
    X(cuKernelGetName, 719, QUICK, (const char **name, void *kernel), (name, kernel)) \
    X(cuFuncGetAttribute, 85, QUICK, (int *value, int attribute, void *function), \
      (value, attribute, function)) \
    X(cuKernelGetAttribute, 686, QUICK, (int *value, int attribute, void *kernel, int device), \
      (value, attribute, kernel, device)) \
    X(cuLaunch, 115, LAUNCH, (void *function), (function)) \
    X(cuLaunchGrid, 116, LAUNCH, (void *function, int width, int height), \
      (function, width, height)) \
    X(cuLaunchGridAsync, 117, LAUNCH, (void *function, int width, int height, void *stream), \
      (function, width, height, stream)) \
    X(cuLaunchCooperativeKernelMultiDevice, 480, LAUNCH, \
      (struct sim_device_launch *launches, unsigned count, unsigned flags), \
      (launches, count, flags)) \
    PER_THREAD(cuLaunchKernel, 307, LAUNCH, \
      (void *function, SIM_SHAPE, void *stream, void **arguments, void **extra), \
      (function, SIM_SHAPE_NAMES, stream, arguments, extra), 442) \
    PER_THREAD(cuLaunchCooperativeKernel, 477, LAUNCH, \
      (void *function, SIM_SHAPE, void *stream, void **arguments), \
      (function, SIM_SHAPE_NAMES, stream, arguments), 478) \
    PER_THREAD(cuLaunchKernelEx, 652, LAUNCH, \
      (const struct sim_launch_config *config, void *function, void **arguments, void **extra), \
      (config, function, arguments, extra), 653) \
    X(cuGraphCreate, 501, GRAPH, (void **graph, unsigned flags), (graph, flags)) \
    X(cuGraphDestroy, 517, GRAPH, (void *graph), (graph)) \
    X(cuGraphInstantiateWithFlags, 643, GRAPH, \
      (void **executable, void *graph, unsigned long long flags), (executable, graph, flags)) \
    X(cuGraphExecUpdate_v2, 696, GRAPH, \
      (void *executable, void *graph, struct sim_update_result *outcome), \
      (executable, graph, outcome)) \
    X(cuGraphGetNodes, 534, GRAPH, (void *graph, void **nodes, size_t *count), \
      (graph, nodes, count)) \
    X(cuGraphNodeGetType, 509, QUICK, (void *node, int *type), (node, type)) \
    X(cuGraphKernelNodeGetParams_v2, 690, QUICK, (void *node, struct sim_kernel_node *kernel), \
      (node, kernel)) \
    X(cuGraphExecDestroy, 516, GRAPH, (void *executable), (executable)) \
    PER_THREAD(cuGraphLaunch, 514, GRAPH, (void *executable, void *stream), \
      (executable, stream), 515) \
    X(cuStreamCreate, 124, SLOW, (void **stream, unsigned flags), (stream, flags)) \
    X(cuStreamDestroy_v2, 326, SLOW, (void *stream), (stream)) \
    PER_THREAD(cuStreamGetId, 693, QUICK, (void *stream, unsigned long long *id), \
      (stream, id), 694) \
    PER_THREAD(cuStreamGetCtx, 483, QUICK, (void *stream, void **context), (stream, context), 484) \
    X(cuStreamGetGreenCtx, 752, QUICK, (void *stream, void **green), (stream, green)) \
    X(cuGreenCtxGetDevResource, 747, QUICK, (void *green, unsigned *resource, int type), \
      (green, resource, type)) \
    PER_THREAD(cuStreamQuery, 125, QUICK, (void *stream), (stream), 439) \
    PER_THREAD(cuStreamSynchronize, 126, SLOW, (void *stream), (stream), 440) \
    PER_THREAD(cuStreamWaitEvent, 295, SLOW, (void *stream, void *event, unsigned flags), \
      (stream, event, flags), 436) \
    PER_THREAD(cuStreamBeginCapture_v2, 539, SLOW, (void *stream, int mode), (stream, mode), 540) \
    PER_THREAD(cuStreamEndCapture, 497, SLOW, (void *stream, void **graph), (stream, graph), 498) \
    PER_THREAD(cuStreamIsCapturing, 499, QUICK, (void *stream, int *status), \
      (stream, status), 500) \
    PER_THREAD(cuStreamGetCaptureInfo_v3, 729, QUICK, \
      (void *stream, int *status, unsigned long long *id, void **graph, const void **nodes, \
       const void **edges, size_t *count), (stream, status, id, graph, nodes, edges, count), 730) \
    X(cuProfilerStart, 308, QUICK, (void), ()) \
    X(cuProfilerStop, 309, QUICK, (void), ()) \
    X(cuThreadExchangeStreamCaptureMode, 541, QUICK, (int *mode), (mode)) \
    PER_THREAD(cuMemcpyHtoDAsync_v2, 277, SLOW, \
      (uint64_t to, const void *from, size_t bytes, void *stream), (to, from, bytes, stream), 421) \
    X(cuEventCreate, 118, SLOW, (void **event, unsigned flags), (event, flags)) \
    PER_THREAD(cuEventRecord, 119, SLOW, (void *event, void *stream), (event, stream), 441) \
    X(cuEventQuery, 120, QUICK, (void *event), (event)) \
    X(cuEventSynchronize, 121, SLOW, (void *event), (event)) \
    X(cuEventElapsedTime, 123, QUICK, (float *ms, void *start, void *end), (ms, start, end)) \
    X(cuEventElapsedTime_v2, 780, QUICK, (float *ms, void *start, void *end), (ms, start, end)) \
    X(cuEventDestroy_v2, 325, SLOW, (void *event), (event))
// clang-format on

#define SIM_DECLARE(name, id, kind, parameters, names) int name parameters;
#define SIM_DECLARE_BOTH(name, id, kind, parameters, names, other_id)                              \
    int name parameters;                                                                           \
    int name##_ptsz parameters;
SIM_ENTRY_POINTS(SIM_DECLARE, SIM_DECLARE_BOTH)

enum sim_call_id {
#define SIM_CALL_ID(name, id, ...) SIM_CALL_##name = (id),
#define SIM_CALL_IDS(name, id, kind, parameters, names, other_id)                                  \
    SIM_CALL_##name = (id), SIM_CALL_##name##_ptsz = (other_id),
    SIM_ENTRY_POINTS(SIM_CALL_ID, SIM_CALL_IDS)
};
