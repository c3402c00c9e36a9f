/*
 * PyTorch's caching allocator tells its own profiler of each tensor that it hands out or takes
 * back, and of each that it has no room for, through two functions of libc10. The front wraps those
 * too.
 */
#pragma once

#include "agent/base/memory_call.h"
#include "agent/base/state.h"

#define TENSOR_FUNCTION "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
#define TENSOR_FAILURE_FUNCTION "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE"

/* c10::Device */
struct torch_device {
    int8_t type, index;
};

/* `bytes` is negative for a tensor that is freed. */
typedef void tensor_function(void *address, int64_t bytes, uint64_t allocated, uint64_t reserved,
                             struct torch_device device);
typedef void tensor_failure_function(int64_t bytes, uint64_t allocated, uint64_t reserved,
                                     struct torch_device device);

tensor_function wrap_tensor;
tensor_failure_function wrap_tensor_failure;

/* One GPU's, as PyTorch last gave them. `reserved` is 0 until it has. */
struct tensor_totals {
    _Atomic uint64_t allocated, reserved, most_allocated;
};

/* A small tensor on the first GPU touches only the first cache line. */
struct tensors {
    _Alignas(64) tensor_function *_Atomic real;
    _Atomic uint64_t
        least_bytes; /* of a tensor that the front's listener is told of, or 0 for none */
    struct tensor_totals totals[MOST_MEMORY_DEVICES];
    tensor_failure_function *_Atomic real_failure;
    _Atomic uintptr_t cache_start, cache_size; /* the code of libc10_cuda, or 0 */
};

extern struct tensors tensors;

/* Whether a return address is in the code of the caching allocator. */
static inline bool is_in_tensor_cache(uintptr_t address)
{
    return address - RELAXED(tensors.cache_start) < RELAXED(tensors.cache_size);
}
