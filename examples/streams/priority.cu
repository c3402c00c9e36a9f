// Short requests arrive while long kernels fill the GPU. The time printed is the requests' alone.
#include <unistd.h>

#include "example.cuh"

static __global__ void answer(unsigned long long *answered)
{
    compute(20000);
    atomicAdd(answered, 1ULL);
}

int main(int argc, char **argv)
{
    constexpr unsigned long long BATCHES = 70, REQUESTS = 50;
    const bool fixed = is_fixed(argc, argv);
    const int blocks = 32 * device_attribute(cudaDevAttrMultiProcessorCount);
    cudaStream_t background = new_stream(),
                 urgent = new_stream(cudaStreamNonBlocking, fixed ? -1 : 0);
    double waited = 0;

    const Run run(work, answer);
    for (unsigned i = 0; i < BATCHES; i++)
        work<<<blocks, 1024, 0, background>>>(run.counter, 200000);
    for (unsigned i = 0; i < REQUESTS; i++) {
        usleep(300);

        const double asked = seconds();
        answer<<<1, 1, 0, urgent>>>(run.counter);
        CHECK(cudaStreamSynchronize(urgent));
        waited += seconds() - asked;
    }
    run.finish(BATCHES * blocks + REQUESTS, waited);
}
