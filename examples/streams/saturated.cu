// Four streams of a kernel that asks for all of a multiprocessor's shared memory, or what it needs.
#include "example.cuh"

int main(int argc, char **argv)
{
    constexpr unsigned long long STREAMS = 4, ROUNDS = 50;
    const bool fixed = is_fixed(argc, argv);
    const int blocks = device_attribute(cudaDevAttrMultiProcessorCount);
    const int shared_bytes =
        fixed ? 4096 : device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
    cudaStream_t streams[STREAMS];

    for (auto &stream : streams)
        stream = new_stream();
    CHECK(cudaFuncSetAttribute(work, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes));

    const Run run(work);
    for (unsigned round = 0; round < ROUNDS; round++)
        for (cudaStream_t stream : streams)
            work<<<blocks, 128, shared_bytes, stream>>>(run.counter, 800000);
    run.finish(ROUNDS * STREAMS * blocks);
}
