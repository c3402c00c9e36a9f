// Batches are copied "asynchronously" from ordinary memory, or from pinned memory.
#include "sum.cuh"

int main(int argc, char **argv)
{
    constexpr unsigned long long BATCHES = 60;
    const unsigned *batch = host_buffer(is_fixed(argc, argv), 3);
    unsigned *on_device = device_buffer();
    cudaStream_t stream = new_stream();

    const Run run(sum);
    for (unsigned i = 0; i < BATCHES; i++) {
        CHECK(cudaMemcpyAsync(on_device, batch, BYTES, cudaMemcpyHostToDevice, stream));
        sum<<<64, 256, 0, stream>>>(run.counter, on_device, 100000);
    }
    run.finish(BATCHES * VALUES * 3);
}
