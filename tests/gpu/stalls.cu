// Kernels that wait for one thing each, run for a second: stalls eager|graph. And: stalls streams.
#include <chrono>
#include <string>

#include "tests/gpu/common.cuh"

constexpr unsigned WORDS = 1 << 26, BLOCKS = 128;

__global__ void waits_for_memory(unsigned *words)
{
    unsigned at = blockIdx.x * blockDim.x + threadIdx.x;

    for (unsigned step = 0; step < 300; step++)
        at += words[at * 2654435761U % WORDS] + step; // the memory line
    words[0] = at == WORDS + 1;
}

__global__ void waits_at_barrier(unsigned *words)
{
    for (unsigned step = 0; step < 50; step++) {
        if (threadIdx.x == 0)
            wait_ns(4000);
        __syncthreads(); // the barrier line
        words[1 + threadIdx.x] = 0;
    }
}

__global__ void waits_for_arithmetic(unsigned *words)
{
    double value = words[threadIdx.x];

#pragma unroll 64
    for (unsigned step = 0; step < 64000; step++)
        value = value * 1.0000001 + 0.5; // the arithmetic line
    words[0] = value < 0;
}

static double seconds()
{
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch())
        .count();
}

// Prints how long two streams take for 200 ms of work each.
static void overlap_streams()
{
    cudaStream_t streams[] = {new_stream(), new_stream()};

    spin<10000><<<1, 1, 0, streams[0]>>>();
    CHECK(cudaDeviceSynchronize());

    const double start = seconds();
    for (int i = 0; i < 40; i++)
        spin<10000><<<1, 1, 0, streams[i % 2]>>>();
    CHECK(cudaDeviceSynchronize());
    std::printf("%f\n", seconds() - start);
}

int main(int argc, char **argv)
{
    const std::string mode = argc == 2 ? argv[1] : "";
    cudaStream_t stream = new_stream();
    unsigned *words = nullptr;

    if (mode == "streams") {
        overlap_streams();
        return 0;
    }
    CHECK(cudaMalloc(&words, WORDS * sizeof *words));
    CHECK(cudaMemsetAsync(words, 0, WORDS * sizeof *words, stream));

    const auto step = [&] {
        waits_for_memory<<<BLOCKS, 128, 0, stream>>>(words);
        waits_at_barrier<<<BLOCKS, 512, 0, stream>>>(words);
        waits_for_arithmetic<<<BLOCKS, 128, 0, stream>>>(words);
    };
    cudaGraphExec_t graph = mode == "graph" ? instantiate(capture(stream, step)) : nullptr;
    for (const double start = seconds(); seconds() - start < 1;) {
        if (graph)
            CHECK(cudaGraphLaunch(graph, stream));
        else
            step();
        CHECK(cudaStreamSynchronize(stream));
    }
}
