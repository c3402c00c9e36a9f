// What the examples share. Each takes "slow" or "fixed", checks its result, and prints its time.
#pragma once

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#define CHECK(call) require((call) == cudaSuccess, #call)

inline void require(bool holds, const char *what)
{
    if (!holds) {
        std::fprintf(stderr, "failed: %s (%s)\n", what, cudaGetErrorString(cudaGetLastError()));
        std::exit(1);
    }
}

inline bool is_fixed(int argc, char **argv)
{
    if (argc == 2 && (!std::strcmp(argv[1], "slow") || !std::strcmp(argv[1], "fixed")))
        return !std::strcmp(argv[1], "fixed");
    std::fprintf(stderr, "usage: %s slow|fixed\n", argv[0]);
    std::exit(2);
}

inline double seconds()
{
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch())
        .count();
}

// Stands for real work. A microsecond is about 2,000 cycles.
__device__ inline void compute(long long cycles)
{
    for (const long long start = clock64(); clock64() - start < cycles;)
        ;
}

// Each block computes, and then counts itself.
static __global__ void work(unsigned long long *blocks_done, long long cycles)
{
    compute(cycles);
    if (threadIdx.x == 0)
        atomicAdd(blocks_done, 1ULL);
}

inline cudaStream_t new_stream(unsigned flags = cudaStreamNonBlocking, int priority = 0)
{
    cudaStream_t stream;

    CHECK(cudaStreamCreateWithPriority(&stream, flags, priority));
    return stream;
}

inline cudaEvent_t new_event()
{
    cudaEvent_t event;

    CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    return event;
}

inline int device_attribute(cudaDeviceAttr attribute)
{
    int value = 0;

    CHECK(cudaDeviceGetAttribute(&value, attribute, 0));
    return value;
}

// The timed part of an example, and a counter on the GPU. Make it once all else is set up.
struct Run {
    unsigned long long *counter = nullptr;
    double start;

    // The kernels are loaded here, or their first launches would do that.
    template <typename... Kernels> explicit Run(Kernels... kernels)
    {
        cudaFuncAttributes attributes;

        (CHECK(cudaFuncGetAttributes(&attributes, kernels)), ...);
        CHECK(cudaMalloc(&counter, 2 * sizeof *counter));
        CHECK(cudaMemset(counter, 0, 2 * sizeof *counter));
        CHECK(cudaDeviceSynchronize());
        start = seconds();
    }

    // Prints the time since the start, or else `measured`.
    void finish(unsigned long long expected, double measured = 0) const
    {
        unsigned long long count = 0;

        CHECK(cudaDeviceSynchronize());
        measured = measured > 0 ? measured : seconds() - start;
        CHECK(cudaMemcpy(&count, counter, sizeof count, cudaMemcpyDeviceToHost));
        require(count == expected, "the result is right");
        std::printf("%.3f ms\n", measured * 1e3);
    }
};
