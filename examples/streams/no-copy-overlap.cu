// Copying a batch and computing on it take turns, or overlap through two buffers and two streams.
#include "sum.cuh"

int main(int argc, char **argv)
{
    constexpr unsigned long long BATCHES = 100;
    const bool fixed = is_fixed(argc, argv);
    const unsigned *batches[] = {host_buffer(true, 1), host_buffer(true, 2), host_buffer(true, 4),
                                 host_buffer(true, 8)};
    unsigned *buffers[] = {device_buffer(), device_buffer()};
    cudaEvent_t filled[] = {new_event(), new_event()}, emptied[] = {new_event(), new_event()};
    cudaStream_t computing = new_stream(), copying = fixed ? new_stream() : computing;

    const Run run(sum);
    for (unsigned i = 0; i < BATCHES; i++) {
        const unsigned side = i % 2;

        CHECK(cudaStreamWaitEvent(copying, emptied[side]));
        CHECK(
            cudaMemcpyAsync(buffers[side], batches[i % 4], BYTES, cudaMemcpyHostToDevice, copying));
        CHECK(cudaEventRecord(filled[side], copying));

        CHECK(cudaStreamWaitEvent(computing, filled[side]));
        sum<<<64, 256, 0, computing>>>(run.counter, buffers[side], 700000);
        CHECK(cudaEventRecord(emptied[side], computing));
    }
    run.finish(BATCHES / 4 * VALUES * 15);
}
