// The kernel and the data of the two examples that copy.
#pragma once

#include "example.cuh"

constexpr size_t VALUES = 2 << 20, BYTES = VALUES * sizeof(unsigned);

static __global__ void sum(unsigned long long *total, const unsigned *values, long long cycles)
{
    unsigned long long own = 0;

    compute(cycles);
    for (size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x; i < VALUES;
         i += size_t{gridDim.x} * blockDim.x)
        own += values[i];
    atomicAdd(total, own);
}

inline unsigned *device_buffer()
{
    unsigned *buffer = nullptr;

    CHECK(cudaMalloc(&buffer, BYTES));
    return buffer;
}

inline unsigned *host_buffer(bool is_pinned, unsigned value)
{
    unsigned *buffer = nullptr;

    if (is_pinned)
        CHECK(cudaMallocHost(&buffer, BYTES));
    else
        buffer = new unsigned[VALUES];
    for (size_t i = 0; i < VALUES; i++)
        buffer[i] = value;
    return buffer;
}
