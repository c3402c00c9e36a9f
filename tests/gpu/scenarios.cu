// The programs that tests/gpu profiles. The first argument names one.
#include <cuda.h>
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "tests/gpu/common.cuh"

constexpr int THREADS = 8;

static std::atomic<bool> stop;

// Says "ready", and runs `work` on each thread until standard input ends.
static void run_threads(const std::function<void(unsigned)> &work)
{
    std::vector<std::thread> threads;

    CHECK(cudaSetDeviceFlags(cudaDeviceScheduleYield));
    CHECK(cudaFree(nullptr));
    threads.reserve(THREADS);
    for (unsigned index = 0; index < THREADS; index++)
        threads.emplace_back(work, index);
    usleep(300000);
    std::puts("ready");
    std::fflush(stdout);
    while (std::getchar() != EOF)
        ;
    stop = true;
    for (auto &thread : threads)
        thread.join();
    CHECK(cudaDeviceSynchronize());
}

// Each graph has 20 kernels. Half of the threads keep 16 launches in flight.
static void launch_known_durations(unsigned index)
{
    cudaStream_t stream = new_stream();
    cudaGraphExec_t graphs[3];

    for (auto &graph : graphs)
        graph = instantiate(capture(stream, [&] {
            for (int i = 0; i < 10; i++) {
                spin<10><<<1, 1, 0, stream>>>();
                spin<40><<<1, 1, 0, stream>>>();
            }
        }));
    for (unsigned seed = index; !stop;) {
        for (int launch = 0; launch < (index % 2 ? 16 : 1); launch++) {
            CHECK(cudaGraphLaunch(graphs[rand_r(&seed) % 3], stream));
            spin<25><<<1, 1, 0, stream>>>();
            spin<100><<<1, 1, 0, stream>>>();
        }
        CHECK(cudaStreamSynchronize(stream));
        CHECK(cudaGetLastError());
    }
}

__global__ void stir(unsigned *state, unsigned salt)
{
    const unsigned next = state[(threadIdx.x + 1) % blockDim.x];

    __syncthreads();
    state[threadIdx.x] = (state[threadIdx.x] ^ next >> 7) * 2654435761U + salt + threadIdx.x;
}

// Every round computes the same number, so any harm shows as a second one. Each makes and destroys
// a graph.
static void checksums()
{
    std::set<unsigned> results;
    std::mutex lock;

    run_threads([&](unsigned) {
        cudaStream_t stream = new_stream();
        unsigned *state, *result;

        CHECK(cudaMalloc(&state, 64 * sizeof *state));
        CHECK(cudaMallocHost(&result, sizeof *result));
        while (!stop) {
            cudaGraphExec_t graph = instantiate(capture(stream, [&] {
                for (unsigned salt = 0; salt < 20; salt++)
                    stir<<<1, 64, 0, stream>>>(state, salt);
                CHECK(cudaMemcpyAsync(state, state + 32, 32 * sizeof *state,
                                      cudaMemcpyDeviceToDevice, stream));
            }));
            CHECK(cudaMemsetAsync(state, 1, 64 * sizeof *state, stream));
            for (unsigned salt = 0; salt < 50; salt++) {
                CHECK(cudaGraphLaunch(graph, stream));
                stir<<<1, 64, 0, stream>>>(state, salt);
                if (salt % 8 == 0)
                    CHECK(cudaMemcpyAsync(state + 8, state, 8 * sizeof *state,
                                          cudaMemcpyDeviceToDevice, stream));
            }
            CHECK(cudaMemcpyAsync(result, state, sizeof *result, cudaMemcpyDeviceToHost, stream));
            CHECK(cudaStreamSynchronize(stream));
            CHECK(cudaGetLastError());
            CHECK(cudaGraphExecDestroy(graph));
            const std::lock_guard<std::mutex> guard(lock);
            results.insert(*result);
        }
    });
    for (const unsigned result : results)
        std::printf("%08x\n", result);
}

// Resident host bytes, and free GPU bytes.
static void print_memory()
{
    size_t pages = 0, available = 0, total = 0;

    std::ifstream("/proc/self/statm") >> pages >> pages;
    CHECK(cudaMemGetInfo(&available, &total));
    std::printf("%zu %zu\n", pages * getpagesize(), available);
}

static cudaGraphExec_t graph_with_transfers(cudaStream_t stream)
{
    constexpr size_t BYTES = 1 << 20;
    char *memory;

    CHECK(cudaMalloc(&memory, 2 * BYTES));
    return instantiate(capture(stream, [&] {
        CHECK(cudaMemsetAsync(memory, 1, BYTES, stream));
        spin<10><<<1, 1, 0, stream>>>();
        CHECK(cudaMemcpyAsync(memory + BYTES, memory, 4096, cudaMemcpyDeviceToDevice, stream));
        CHECK(cudaMemsetAsync(memory, 1, BYTES, stream));
    }));
}

static void replays()
{
    cudaStream_t stream = new_stream();
    cudaGraphExec_t graph = graph_with_transfers(stream);

    for (int replay = 1; replay <= 100000; replay++) {
        CHECK(cudaGraphLaunch(graph, stream));
        CHECK(cudaStreamSynchronize(stream));
        if (replay % 20000 == 0)
            print_memory();
    }
}

// Switching the tracing of copies under this other thread crashes CUPTI.
static void crowded_replays()
{
    char *memory;

    CHECK(cudaMalloc(&memory, 128));
    std::thread other([&] {
        for (cudaStream_t stream = new_stream(); !stop; usleep(500)) {
            CHECK(cudaMemcpyAsync(memory + 64, memory, 64, cudaMemcpyDeviceToDevice, stream));
            spin<1><<<1, 1, 0, stream>>>();
        }
    });
    replays();
    stop = true;
    other.join();
}

__global__ void count(unsigned *launches)
{
    atomicAdd(launches, 1U);
}

// Flushes CUPTI hundreds of times as often as the agent, to race with the writing of records.
static void flushed_replays()
{
    unsigned *launches, total = 0;

    CHECK(cudaMalloc(&launches, sizeof *launches));
    CHECK(cudaMemset(launches, 0, sizeof *launches));
    CHECK(cudaDeviceSynchronize());

    void *cupti = dlopen("libcupti.so.13", RTLD_NOW | RTLD_NOLOAD)
                      ?: dlopen("libcupti.so.12", RTLD_NOW | RTLD_NOLOAD);
    CHECK(!cupti);
    std::thread flusher(
        [flush = reinterpret_cast<int (*)(unsigned)>(dlsym(cupti, "cuptiActivityFlushAll"))] {
            for (; !stop; usleep(100))
                CHECK(flush(0));
        });
    const auto replay = [&] {
        cudaStream_t stream = new_stream();
        cudaGraphExec_t graph =
            instantiate(capture(stream, [&] { count<<<1, 1, 0, stream>>>(launches); }));

        for (int launch = 0; launch < 50000; launch++) {
            CHECK(cudaGraphLaunch(graph, stream));
            CHECK(cudaStreamSynchronize(stream));
        }
    };
    replay();
    std::thread other(replay);
    replay();
    other.join();
    stop = true;
    flusher.join();
    CHECK(cudaMemcpy(&total, launches, sizeof total, cudaMemcpyDeviceToHost));
    std::printf("%u\n", total);
}

__global__ void nothing()
{
}

static void launches_after_a_graph()
{
    cudaStream_t stream = new_stream();
    cudaGraphExec_t graph = graph_with_transfers(stream);

    for (int launch = 1; launch <= 900000; launch++) {
        nothing<<<1, 1, 0, stream>>>();
        if (launch % 1000 == 0)
            CHECK(cudaGraphLaunch(graph, stream));
        if (launch % 300000 == 0)
            print_memory();
    }
    CHECK(cudaStreamSynchronize(stream));
}

template <typename Function>
static Function *from_driver(const char *name, unsigned long long flags)
{
    void *function = nullptr;

    CHECK(cudaGetDriverEntryPointByVersion(name, &function, 12000, flags));
    return reinterpret_cast<Function *>(function);
}

// spin<1> to spin<7> run 100 times each, through different entry points. spin<8> and <9> never do.
static void routes()
{
    cudaStream_t stream = new_stream();
    const cudaLaunchConfig_t config = {dim3(1), dim3(1), 0, stream, nullptr, 0};
    const CUlaunchConfig driver_config = {1, 1, 1, 1, 1, 1, 0, stream, nullptr, 0};
    const auto handle = [](void (*kernel)()) {
        cudaFunction_t function;
        CHECK(cudaGetFuncBySymbol(&function, reinterpret_cast<void *>(kernel)));
        return function;
    };
    auto *plain = from_driver<decltype(cuLaunchKernel)>("cuLaunchKernel", cudaEnableLegacyStream);
    auto *per_thread =
        from_driver<decltype(cuLaunchKernel)>("cuLaunchKernel", cudaEnablePerThreadDefaultStream);
    auto *extended = from_driver<decltype(cuLaunchKernelEx)>("cuLaunchKernelEx", cudaEnableDefault);
    auto *launch_graph =
        from_driver<decltype(cuGraphLaunch)>("cuGraphLaunch", cudaEnablePerThreadDefaultStream);
    cudaGraphExec_t graph = instantiate(capture(stream, [&] { spin<7><<<1, 1, 0, stream>>>(); }));

    for (int i = 0; i < 100; i++) {
        spin<1><<<1, 1, 0, stream>>>();
        CHECK(cudaLaunchKernelEx(&config, spin<2>));
        CHECK(cudaLaunchCooperativeKernel(reinterpret_cast<void *>(spin<3>), 1, 1, nullptr, 0,
                                          stream));
        CHECK(plain(handle(spin<4>), 1, 1, 1, 1, 1, 1, 0, stream, nullptr, nullptr));
        CHECK(per_thread(handle(spin<5>), 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr));
        CHECK(extended(&driver_config, handle(spin<6>), nullptr, nullptr));
        CHECK(launch_graph(graph, stream));
        CHECK(cudaGraphDestroy(capture(
            stream, [&] { spin<8><<<1, 1, 0, stream>>>(); }, cudaStreamCaptureModeGlobal)));

        // The error must still be there after a launch that the agent handles.
        spin<9><<<1, 4096, 0, stream>>>();
        spin<10><<<1, 1, 0, stream>>>();
        CHECK(cudaGetLastError() == cudaSuccess);
    }
    CHECK(cudaDeviceSynchronize());
}

static void long_kernel()
{
    spin<5000000><<<1, 1>>>();
    CHECK(cudaDeviceSynchronize());
}

__global__ void count_down(cudaGraphConditionalHandle loop, int *left)
{
    *left = *left ? *left - 1 : 2;
    cudaGraphSetConditional(loop, *left);
}

__global__ void launch_from_device(cudaGraphExec_t graph)
{
    cudaGraphLaunch(graph, cudaStreamGraphFireAndForget);
}

__global__ void in_device_graph(int *runs)
{
    ++*runs;
}

static cudaGraphExec_t loop_graph(cudaStream_t stream, int *left)
{
    cudaGraphNodeParams node = {cudaGraphNodeTypeConditional};
    cudaGraph_t graph, body;
    cudaGraphNode_t added;

    CHECK(cudaGraphCreate(&graph, 0));
    CHECK(cudaGraphConditionalHandleCreate(&node.conditional.handle, graph, 1,
                                           cudaGraphCondAssignDefault));
    node.conditional.type = cudaGraphCondTypeWhile;
    node.conditional.size = 1;
#if CUDART_VERSION >= 13000
    CHECK(cudaGraphAddNode(&added, graph, nullptr, nullptr, 0, &node));
#else
    CHECK(cudaGraphAddNode(&added, graph, nullptr, 0, &node));
#endif
    CHECK(cudaStreamBeginCaptureToGraph(stream, node.conditional.phGraph_out[0], nullptr, nullptr,
                                        0, cudaStreamCaptureModeThreadLocal));
    count_down<<<1, 1, 0, stream>>>(node.conditional.handle, left);
    CHECK(cudaStreamEndCapture(stream, &body));
    CHECK(cudaGraphAddChildGraphNode(&added, graph, nullptr, 0,
                                     capture(stream, [&] { spin<10><<<1, 1, 0, stream>>>(); })));
    return instantiate(graph);
}

// 2,000 launches each of a graph with a child and a loop of 3, and of one that launches another.
static void nested_graphs()
{
    cudaStream_t stream = new_stream();
    int *counters, result[2];

    CHECK(cudaMalloc(&counters, sizeof result));
    CHECK(cudaMemset(counters, 0, sizeof result));
    cudaGraphExec_t looping = loop_graph(stream, counters);
    cudaGraphExec_t inner =
        instantiate(capture(stream, [&] { in_device_graph<<<1, 1, 0, stream>>>(counters + 1); }),
                    cudaGraphInstantiateFlagDeviceLaunch);
    CHECK(cudaGraphUpload(inner, stream));
    cudaGraphExec_t outer =
        instantiate(capture(stream, [&] { launch_from_device<<<1, 1, 0, stream>>>(inner); }));

    for (int i = 0; i < 2000; i++) {
        CHECK(cudaGraphLaunch(looping, stream));
        CHECK(cudaGraphLaunch(outer, stream));
        CHECK(cudaStreamSynchronize(stream));
        usleep(300);
    }
    CHECK(cudaMemcpy(result, counters, sizeof result, cudaMemcpyDeviceToHost));
    std::printf("%d %d\n", result[0], result[1]);
}

static void forks()
{
    for (int i = 0; i < 20; i++) {
        int status = -1;

        spin<10><<<1, 1>>>();
        CHECK(cudaDeviceSynchronize());
        if (fork() == 0)
            std::exit(7);
        CHECK(wait(&status) < 0 || !WIFEXITED(status) || WEXITSTATUS(status) != 7);
    }
}

#define DRIVER(name) from_driver<decltype(name)>(#name, cudaEnableLegacyStream)

// Through the driver alone: the runtime crashes by itself if it is called while it is torn down.
static void exit_while_launching()
{
    static const char source[] =
        ".version 7.0\n.target sm_70\n.address_size 64\n.entry idle() { ret; }";
    static auto *launch = DRIVER(cuLaunchKernel);
    static auto *enter = DRIVER(cuCtxSetCurrent);
    static CUcontext context;
    static CUfunction idle;
    CUmodule module;

    CHECK(DRIVER(cuDevicePrimaryCtxRetain)(&context, 0));
    CHECK(enter(context));
    CHECK(DRIVER(cuModuleLoadData)(&module, source));
    CHECK(DRIVER(cuModuleGetFunction)(&idle, module, "idle"));
    for (int i = 0; i < THREADS; i++)
        std::thread([] {
            for (enter(context);;)
                launch(idle, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr);
        }).detach();
    usleep(500000);
    std::exit(3);
}

int main(int argc, char **argv)
{
    const std::map<std::string, std::function<void()>> scenarios = {
        {"known-durations", [] { run_threads(launch_known_durations); }},
        {"checksums", checksums},
        {"replays", replays},
        {"crowded-replays", crowded_replays},
        {"flushed-replays", flushed_replays},
        {"launches-after-a-graph", launches_after_a_graph},
        {"routes", routes},
        {"long-kernel", long_kernel},
        {"nested-graphs", nested_graphs},
        {"forks", forks},
        {"exit-while-launching", exit_while_launching},
        {"init-only", [] { CHECK(DRIVER(cuInit)(0)); }},
    };

    if (argc != 2 || !scenarios.count(argv[1]))
        return 2;
    scenarios.at(argv[1])();
}
