// The programs of test_changing.py. The first argument names one.
#include <cuda.h>

#include <csignal>
#include <map>
#include <string>

#include "tests/gpu/common.cuh"

static void repeat(int times, cudaStream_t stream, const std::function<void(int)> &step)
{
    for (int number = 0; number < times; number++) {
        step(number);
        CHECK(cudaStreamSynchronize(stream));
    }
}

template <int MICROSECONDS> static cudaGraph_t graph_of(int nodes, cudaStream_t stream)
{
    return capture(stream, [=] {
        for (int node = 0; node < nodes; node++)
            spin<MICROSECONDS><<<1, 1, 0, stream>>>();
    });
}

static void graphs_for_one_step()
{
    cudaStream_t stream = new_stream();

    repeat(2500, stream, [=](int) {
        cudaGraphExec_t graph = instantiate(graph_of<100>(8, stream));

        CHECK(cudaGraphLaunch(graph, stream));
        spin<200><<<1, 1, 0, stream>>>();
        CHECK(cudaGraphExecDestroy(graph));
    });
}

__global__ void leader()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
    wait_ns(200000);
}

__global__ void follower()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
    wait_ns(20000);
}

static void dependent_pairs(bool in_graph)
{
    cudaLaunchAttribute early = {};
    const cudaLaunchConfig_t config = {dim3(1), dim3(1), 0, new_stream(), &early, 1};
    const auto pairs = [&] {
        for (int pair = 0; pair < 10; pair++) {
            leader<<<1, 1, 0, config.stream>>>();
            CHECK(cudaLaunchKernelEx(&config, follower));
        }
    };

    early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    early.val.programmaticStreamSerializationAllowed = 1;

    cudaGraphExec_t graph = in_graph ? instantiate(capture(config.stream, pairs)) : nullptr;
    repeat(500, config.stream,
           [&](int) { graph ? CHECK(cudaGraphLaunch(graph, config.stream)) : pairs(); });
}

// The driver gives the handles of an unloaded module's functions to later ones.
static void modules()
{
    cudaStream_t stream = new_stream();

    for (int number = 0; number < 200; number++) {
        const std::string name = "tuned_" + std::to_string(number);
        const std::string source =
            ".version 7.0\n.target sm_70\n.address_size 64\n.entry " + name + "() { ret; }";
        CUmodule module;
        CUfunction function;

        CHECK(cuModuleLoadData(&module, source.c_str()));
        CHECK(cuModuleGetFunction(&function, module, name.c_str()));
        repeat(1 + number % 4, stream, [=](int) {
            CHECK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, nullptr, nullptr));
        });
        CHECK(cuModuleUnload(module));
    }
}

static void updated_graph()
{
    cudaStream_t stream = new_stream();
    cudaGraphExec_t graph = instantiate(graph_of<100>(4, stream));
    cudaGraphExecUpdateResultInfo outcome;

    repeat(2000, stream, [&](int number) {
        if (number == 1500)
            CHECK(cudaGraphExecUpdate(graph, graph_of<300>(4, stream), &outcome));
        CHECK(cudaGraphLaunch(graph, stream));
    });
}

static void killed()
{
    cudaStream_t stream = new_stream();

    repeat(10000, stream, [=](int) { spin<100><<<1, 1, 0, stream>>>(); });
    repeat(500, stream, [=](int) { spin<200><<<1, 1, 0, stream>>>(); });
    std::raise(SIGTERM);
}

// Prints the partition's size. Its grid is four blocks of 1,024 threads for each multiprocessor.
static void green_context()
{
    CUdevResource whole, part;
    CUdevResourceDesc description;
    CUgreenCtx green;
    CUstream stream;
    unsigned parts = 1;

    CHECK(cudaSetDevice(0));
    CHECK(cuDeviceGetDevResource(0, &whole, CU_DEV_RESOURCE_TYPE_SM));
    CHECK(cuDevSmResourceSplitByCount(&part, &parts, &whole, nullptr, 0, 16));
    CHECK(cuDevResourceGenerateDesc(&description, &part, 1));
    CHECK(cuGreenCtxCreate(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM));
    CHECK(cuGreenCtxStreamCreate(&stream, green, CU_STREAM_NON_BLOCKING, 0));
    repeat(200, stream, [&](int) { spin<100><<<4 * part.sm.smCount, 1024, 0, stream>>>(); });
    std::printf("%u\n", part.sm.smCount);
}

static void two_contexts()
{
    CUcontext contexts[2];

    CHECK(cuInit(0));
    for (CUcontext &context : contexts) {
        CHECK(cuCtxCreate(&context, nullptr, 0, 0));

        cudaStream_t stream = new_stream();
        repeat(20, stream, [=](int) { spin<100><<<1, 1, 0, stream>>>(); });
    }
}

int main(int argc, char **argv)
{
    const std::map<std::string, std::function<void()>> programs = {
        {"graphs-for-one-step", graphs_for_one_step},
        {"dependent-pairs", [] { dependent_pairs(false); }},
        {"dependent-pairs-in-a-graph", [] { dependent_pairs(true); }},
        {"modules", modules},
        {"updated-graph", updated_graph},
        {"killed", killed},
        {"green-context", green_context},
        {"two-contexts", two_contexts},
    };

    if (argc != 2 || !programs.count(argv[1]))
        return 2;
    programs.at(argv[1])();
    CHECK(cudaGetLastError());
}
