// 32 threads each serve queries on a stream of their own. By default those share 8 hardware queues.
// If CUDA_DEVICE_MAX_CONNECTIONS is set already, that stands.
#include <thread>
#include <vector>

#include "example.cuh"

int main(int argc, char **argv)
{
    constexpr unsigned long long STREAMS = 32, QUERIES = 200;
    std::vector<cudaStream_t> streams(STREAMS);
    std::vector<std::thread> threads;

    if (is_fixed(argc, argv))
        setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0); // before the first use of CUDA
    for (auto &stream : streams)
        stream = new_stream();
    threads.reserve(STREAMS);

    const Run run(work);
    for (cudaStream_t stream : streams)
        threads.emplace_back([&run, stream] {
            for (unsigned query = 0; query < QUERIES; query++)
                work<<<1, 32, 0, stream>>>(run.counter, 1000000);
        });
    for (auto &thread : threads)
        thread.join();
    run.finish(STREAMS * QUERIES);
}
