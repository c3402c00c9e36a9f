// Two streams hand a value back and forth. The host can keep them in order, or events can.
#include "example.cuh"

static __global__ void produce(unsigned long long *slot, unsigned long long value)
{
    compute(40000);
    *slot = value;
}

static __global__ void consume(unsigned long long *total, const unsigned long long *slot)
{
    compute(40000);
    *total += *slot;
}

int main(int argc, char **argv)
{
    constexpr unsigned long long ROUNDS = 1000;
    const bool fixed = is_fixed(argc, argv);
    cudaStream_t producer = new_stream(), consumer = new_stream();
    cudaEvent_t event = new_event();
    const auto order = [&](cudaStream_t first, cudaStream_t then) {
        if (fixed) {
            CHECK(cudaEventRecord(event, first));
            CHECK(cudaStreamWaitEvent(then, event));
        } else {
            CHECK(cudaStreamSynchronize(first));
        }
    };

    const Run run(produce, consume);
    for (unsigned round = 1; round <= ROUNDS; round++) {
        produce<<<1, 1, 0, producer>>>(run.counter + 1, round);
        order(producer, consumer);
        consume<<<1, 1, 0, consumer>>>(run.counter, run.counter + 1);
        order(consumer, producer);
    }
    run.finish(ROUNDS * (ROUNDS + 1) / 2);
}
