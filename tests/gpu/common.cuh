// What the GPU test program and the benchmark share.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <functional>

#define CHECK(call) check(static_cast<int>(call), #call, __LINE__)

inline void check(int result, const char *call, int line)
{
    if (result) {
        std::fprintf(stderr, "CUDA error %d at line %d: %s\n", result, line, call);
        std::_Exit(1);
    }
}

__device__ inline unsigned long long gpu_clock()
{
    unsigned long long ns = 0;

    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
    return ns;
}

// Takes at least this long by the GPU's own clock, and about a microsecond more.
__device__ inline void wait_ns(unsigned long long ns)
{
    for (const unsigned long long start = gpu_clock(); gpu_clock() - start < ns;)
        ;
}

template <int MICROSECONDS> __global__ void spin()
{
    wait_ns(MICROSECONDS * 1000ULL);
}

inline cudaStream_t new_stream()
{
    cudaStream_t stream;

    CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

inline cudaGraph_t capture(cudaStream_t stream, const std::function<void()> &launches,
                           cudaStreamCaptureMode mode = cudaStreamCaptureModeThreadLocal)
{
    cudaGraph_t graph;

    CHECK(cudaStreamBeginCapture(stream, mode));
    launches();
    CHECK(cudaStreamEndCapture(stream, &graph));
    return graph;
}

inline cudaGraphExec_t instantiate(cudaGraph_t graph, unsigned long long flags = 0)
{
    cudaGraphExec_t executable;

    CHECK(cudaGraphInstantiate(&executable, graph, flags));
    CHECK(cudaGraphDestroy(graph));
    return executable;
}
