// Programs that a visit of CUPTI, or an event round a launch, could harm. The first argument names
// one. It says "ready", works until standard input ends, and prints what it did as JSON.
#include <dlfcn.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "tests/gpu/common.cuh"

#define EXPECT(condition) expect(condition, #condition, __LINE__)

using Clock = std::chrono::steady_clock;

constexpr unsigned long long MILLISECOND = 1000000;
constexpr unsigned long long DEADLOCK_NS = 10000 * MILLISECOND;
// A kernel waits this long in turn: less than a visit takes to start, and more than it may wait.
constexpr unsigned DELAYS_US[] = {0, 500, 3000, 20000, 0, 150000};

static std::map<std::string, long long> facts;
static const char *library_path;

static void expect(bool is_true, const char *condition, int line)
{
    if (!is_true) {
        std::fprintf(stderr, "untrue at line %d: %s\n", line, condition);
        std::_Exit(1);
    }
}

static void tally(const char *name, long long amount)
{
    static std::mutex lock;
    const std::lock_guard<std::mutex> guard(lock);

    facts[name] += amount;
}

static void say(const char *line)
{
    std::puts(line);
    std::fflush(stdout);
}

static bool is_wanted()
{
    pollfd input = {STDIN_FILENO, POLLIN, 0};

    return poll(&input, 1, 0) <= 0;
}

static double seconds_since(Clock::time_point start)
{
    return std::chrono::duration<double>(Clock::now() - start).count();
}

// Loading a kernel at its first launch would wait for those that are running.
template <typename Kernel> static void preload(Kernel *kernel)
{
    cudaFuncAttributes attributes;

    CHECK(cudaFuncGetAttributes(&attributes, kernel));
}

static void finish(cudaStream_t stream)
{
    CHECK(cudaGetLastError());
    CHECK(cudaStreamSynchronize(stream));
}

__global__ void increment(unsigned *sum)
{
    ++*sum;
}

// A number on the GPU, and what it should be.
struct Counter {
    cudaStream_t stream = new_stream();
    unsigned *sum = nullptr, expected = 0;

    Counter()
    {
        preload(increment);
        CHECK(cudaMalloc(&sum, 64 * sizeof *sum));
        CHECK(cudaMemsetAsync(sum, 0, 64 * sizeof *sum, stream));
        finish(stream);
    }

    void launch(int times, unsigned pause_us = 0)
    {
        for (int i = 0; i < times; i++) {
            increment<<<1, 1, 0, stream>>>(sum);
            if (pause_us)
                usleep(pause_us);
        }
        expected += times;
        tally("increment", times);
    }

    void verify(int at = 0) const
    {
        unsigned found = 0;

        CHECK(cudaMemcpyAsync(&found, sum + at, sizeof found, cudaMemcpyDeviceToHost, stream));
        finish(stream);
        EXPECT(found == expected);
    }
};

// Adds to the counter, and leaves a copy of it in the next word.
static cudaGraphExec_t graph_that_adds(const Counter &counter, unsigned amount)
{
    cudaStream_t stream = counter.stream;
    unsigned *sum = counter.sum;

    tally("graphs made", 1);
    return instantiate(capture(stream, [&] {
        CHECK(cudaMemsetAsync(sum + 1, 0, 63 * sizeof *sum, stream));
        for (unsigned node = 0; node < amount; node++)
            increment<<<1, 1, 0, stream>>>(sum);
        CHECK(cudaMemcpyAsync(sum + 2, sum, sizeof *sum, cudaMemcpyDeviceToDevice, stream));
        CHECK(cudaMemcpyAsync(sum + 1, sum + 2, sizeof *sum, cudaMemcpyDeviceToDevice, stream));
    }));
}

static void churn_graphs(unsigned seed)
{
    Counter counter;
    cudaGraphExec_t lasting = graph_that_adds(counter, 20);

    while (is_wanted()) {
        const unsigned amount = 1 + rand_r(&seed) % 24, replays = 1 + rand_r(&seed) % 4;
        const bool destroys_in_flight = rand_r(&seed) % 2;
        cudaGraphExec_t passing = graph_that_adds(counter, amount);

        for (unsigned replay = 0; replay < replays; replay++) {
            counter.launch(3);
            CHECK(cudaGraphLaunch(lasting, counter.stream));
            CHECK(cudaGraphLaunch(passing, counter.stream));
            counter.expected += 20 + amount;
        }
        tally("graph launches", 2LL * replays);
        if (destroys_in_flight)
            CHECK(cudaGraphExecDestroy(passing));
        counter.verify(1);
        if (!destroys_in_flight)
            CHECK(cudaGraphExecDestroy(passing));
    }
}

static void churn()
{
    std::vector<std::thread> threads(8);
    unsigned seed = 0;

    for (auto &thread : threads)
        thread = std::thread(churn_graphs, seed++);
    say("ready");
    for (auto &thread : threads)
        thread.join();
}

// In host memory, which the GPU reads and writes.
struct Signal {
    volatile unsigned raised, seen;
};

__device__ inline void watch(Signal *signal, unsigned long long patience_ns)
{
    for (const unsigned long long start = gpu_clock();
         !signal->raised && gpu_clock() - start < patience_ns;)
        ;
    signal->seen = signal->raised;
}

__global__ void await_signal(Signal *signal)
{
    watch(signal, DEADLOCK_NS);
}

__global__ void raise_signal(Signal *signal)
{
    signal->raised = 1;
}

static Signal *new_signal()
{
    Signal *signal;

    CHECK(cudaMallocHost(&signal, sizeof *signal));
    return signal;
}

// Each round starts a kernel that only `release` can end.
static void wait_in_rounds(cudaStream_t stream, const std::function<void(Signal *)> &release)
{
    Signal *signal = new_signal();

    preload(await_signal);
    preload(raise_signal);
    say("ready");
    do {
        for (const unsigned delay : DELAYS_US) {
            signal->raised = signal->seen = 0;
            await_signal<<<1, 1, 0, stream>>>(signal);
            tally("await_signal", 1);
            usleep(delay);
            release(signal);
            finish(stream);
            EXPECT(signal->seen);
            usleep(30000);
        }
    } while (is_wanted());
}

static void release_by_launch(cudaStream_t stream, Signal *signal)
{
    raise_signal<<<1, 1, 0, stream>>>(signal);
    tally("raise_signal", 1);
    finish(stream);
}

static void later_launch()
{
    cudaStream_t waiting = new_stream(), releasing = new_stream();

    wait_in_rounds(waiting, [&](Signal *signal) { release_by_launch(releasing, signal); });
}

// The host calls the driver before it raises the flag, so holding it there keeps the flag down.
static void host_flag()
{
    Counter counter;

    wait_in_rounds(new_stream(), [&](Signal *signal) {
        counter.launch(1);
        signal->raised = 1;
    });
    counter.verify();
}

// Built with a default stream for each thread. An event in the legacy one would join the two.
static void default_streams()
{
    std::atomic<Signal *> request{nullptr};
    std::atomic<bool> has_started{false}, is_over{false};
    std::thread other([&] {
        release_by_launch(nullptr, new_signal()); // makes its stream before any kernel waits
        for (has_started = true; !is_over; usleep(100))
            if (Signal *signal = request) {
                release_by_launch(nullptr, signal);
                request = nullptr;
            }
    });

    while (!has_started)
        usleep(100);
    wait_in_rounds(nullptr, [&](Signal *signal) {
        for (request = signal; request; usleep(100))
            ;
    });
    is_over = true;
    other.join();
}

// In the global mode, a query or a wait by any thread would spoil the capture.
static void long_capture()
{
    constexpr unsigned NODES = 100;
    Counter captured, eager;
    std::atomic<bool> is_over{false};
    std::thread other([&] {
        while (!is_over)
            eager.launch(1, 2000);
    });

    usleep(600000);
    cudaGraphExec_t graph = instantiate(capture(
        captured.stream,
        [&] {
            say("ready");
            for (unsigned node = 0; node < NODES; node++, usleep(3000000 / NODES))
                increment<<<1, 1, 0, captured.stream>>>(captured.sum);
        },
        cudaStreamCaptureModeGlobal));
    say("captured");
    do {
        CHECK(cudaGraphLaunch(graph, captured.stream));
        tally("graph launches", 1);
        captured.expected += NODES;
        captured.verify();
        usleep(5000);
    } while (is_wanted());
    is_over = true;
    other.join();
    eager.verify();
}

// The library has a CUDA runtime of its own, which looks up the driver's entry points anew.
static void late_library()
{
    Counter counter;

    counter.launch(600, 1000);
    void *library = dlopen(library_path, RTLD_NOW);
    EXPECT(library);
    auto *launch = reinterpret_cast<int (*)(int)>(dlsym(library, "launch_from_library"));
    EXPECT(launch);
    CHECK(launch(10));
    tally("in_library", 10);
    say("ready");
    while (is_wanted()) {
        CHECK(launch(10));
        tally("in_library", 10);
        counter.launch(2, 1000);
        counter.verify();
    }
}

static void forks()
{
    Counter counter;

    say("ready");
    for (int round = 0; round < 20 || is_wanted(); round++) {
        int status = -1;

        counter.launch(5, 1000);
        counter.verify();
        if (fork() == 0) {
            alarm(10);
            std::exit(7);
        }
        EXPECT(wait(&status) > 0 && WIFEXITED(status) && WEXITSTATUS(status) == 7);
        tally("forks made", 1);
    }
}

static void resets()
{
    say("ready");
    for (int round = 0; round < 4 || is_wanted(); round++) {
        Counter counter;

        counter.launch(150, 1000);
        counter.verify();
        counter.launch(5); // so that events may be pending
        CHECK(cudaDeviceReset());
        tally("resets made", 1);
    }
}

// Sees the signal only if the next kernel in its stream starts before it ends.
__global__ void primary(Signal *signal)
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
    watch(signal, 500 * MILLISECOND);
}

__global__ void dependent(Signal *signal)
{
    signal->raised = 1;
#if __CUDA_ARCH__ >= 900
    __threadfence_system();
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

static void dependent_launches()
{
    cudaLaunchAttribute early = {};
    const cudaLaunchConfig_t config = {dim3(1), dim3(1), 0, new_stream(), &early, 1};
    Signal *signal = new_signal();

    early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    early.val.programmaticStreamSerializationAllowed = 1;
    preload(primary);
    preload(dependent);
    say("ready");
    for (int round = 0; round < 10 || is_wanted(); round++, usleep(3000)) {
        const Clock::time_point start = Clock::now();

        signal->raised = signal->seen = 0;
        primary<<<1, 1, 0, config.stream>>>(signal);
        CHECK(cudaLaunchKernelEx(&config, dependent, signal));
        const bool is_in_time = seconds_since(start) < 0.2;
        finish(config.stream);
        tally("primary", 1);
        tally("dependent", 1);
        tally("pairs overlapped", signal->seen);
        tally("pairs serialized", is_in_time && !signal->seen);
    }
}

__global__ void slowing_node(const unsigned *percent)
{
    wait_ns(*percent * 1000ULL);
}

__global__ void slowing_kernel(const unsigned *percent)
{
    wait_ns(*percent * 10000ULL);
}

// After 2.5 s the same launches, with the same arguments, take 30% longer for 5 s.
static void slowing()
{
    const Counter percent;
    cudaStream_t stream = percent.stream;
    cudaGraphExec_t graph = instantiate(capture(stream, [&] {
        for (int node = 0; node < 20; node++)
            slowing_node<<<1, 1, 0, stream>>>(percent.sum);
    }));
    const auto run_at = [&](unsigned value, double seconds) {
        CHECK(cudaMemcpyAsync(percent.sum, &value, sizeof value, cudaMemcpyHostToDevice, stream));
        for (const Clock::time_point start = Clock::now(); seconds_since(start) < seconds;) {
            CHECK(cudaGraphLaunch(graph, stream));
            slowing_kernel<<<1, 1, 0, stream>>>(percent.sum);
            finish(stream);
        }
    };

    say("ready");
    run_at(100, 2.5);
    const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
    tally("changed at", now.count());
    run_at(130, 5);
}

__global__ void steady_kernel()
{
    wait_ns(100000);
}

static void steady()
{
    cudaStream_t stream = new_stream();

    say("ready");
    while (is_wanted()) {
        for (int launch = 0; launch < 10; launch++)
            steady_kernel<<<1, 1, 0, stream>>>();
        tally("steady_kernel", 10);
        finish(stream);
    }
}

int main(int argc, char **argv)
{
    const std::map<std::string, std::function<void()>> scenarios = {
        {"churn", churn},
        {"later-launch", later_launch},
        {"host-flag", host_flag},
        {"default-streams", default_streams},
        {"long-capture", long_capture},
        {"late-library", late_library},
        {"forks", forks},
        {"resets", resets},
        {"dependent-launches", dependent_launches},
        {"slowing", slowing},
        {"steady", steady},
    };
    const char *separator = "";

    if (argc < 2 || !scenarios.count(argv[1]))
        return 2;
    library_path = argv[2];
    CHECK(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync)); // leaves the cores to other tests
    scenarios.at(argv[1])();
    std::printf("{");
    for (const auto &[name, amount] : facts) {
        std::printf("%s\"%s\": %lld", separator, name.c_str(), amount);
        separator = ", ";
    }
    say("}");
}
