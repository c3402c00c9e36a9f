// A step of many tiny kernels is launched one by one, or captured once and replayed as a graph.
#include "example.cuh"

constexpr unsigned long long STEPS = 80, KERNELS = 50;

// Stands for what a framework does before each launch.
static void dispatch()
{
    for (const double start = seconds(); seconds() - start < 8e-6;)
        ;
}

static void step(const Run &run, cudaStream_t stream)
{
    for (unsigned i = 0; i < KERNELS; i++) {
        dispatch();
        work<<<1, 32, 0, stream>>>(run.counter, 2000);
    }
}

int main(int argc, char **argv)
{
    const bool fixed = is_fixed(argc, argv);
    cudaStream_t stream = new_stream();
    cudaGraphExec_t replay = nullptr;
    cudaGraph_t graph;

    const Run run(work);
    if (fixed) {
        CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
        step(run, stream);
        CHECK(cudaStreamEndCapture(stream, &graph));
        CHECK(cudaGraphInstantiate(&replay, graph));
    }
    for (unsigned i = 0; i < STEPS; i++) {
        if (fixed)
            CHECK(cudaGraphLaunch(replay, stream));
        else
            step(run, stream);
    }
    run.finish(STEPS * KERNELS);
}
