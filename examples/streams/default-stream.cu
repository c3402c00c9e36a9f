// Four independent streams, and some bookkeeping that was left in the default stream.
#include "example.cuh"

int main(int argc, char **argv)
{
    constexpr unsigned long long STREAMS = 4, ROUNDS = 100;
    const unsigned flags = is_fixed(argc, argv) ? cudaStreamNonBlocking : cudaStreamDefault;
    cudaStream_t streams[STREAMS];

    for (auto &stream : streams)
        stream = new_stream(flags);

    const Run run(work);
    for (unsigned round = 0; round < ROUNDS; round++) {
        for (cudaStream_t stream : streams) {
            work<<<8, 128, 0, stream>>>(run.counter, 400000);
            work<<<1, 32>>>(run.counter, 10000);
        }
    }
    run.finish(ROUNDS * STREAMS * 9);
}
