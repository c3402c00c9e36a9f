// The C workloads of the overhead benchmark. `steps WORKLOAD COUNT` gives each step's seconds, and
// `call LIBRARY FUNCTION` its result.
#include <dlfcn.h>

#include <chrono>
#include <iostream>
#include <map>
#include <string>
#include <vector>

#include "tests/gpu/common.cuh"

__global__ void nothing()
{
}

int main()
{
    using Clock = std::chrono::steady_clock;
    cudaStream_t stream = new_stream();
    cudaGraphExec_t graph = instantiate(capture(stream, [&] {
        for (int node = 0; node < 500; node++)
            spin<2><<<1, 1, 0, stream>>>();
    }));
    const std::map<std::string, std::function<void()>> steps = {
        {"graph-sync", [&] { CHECK(cudaGraphLaunch(graph, stream)); }},
        {"graph-pipelined",
         [&] {
             for (int replay = 0; replay < 32; replay++)
                 CHECK(cudaGraphLaunch(graph, stream));
         }},
        {"eager",
         [&] {
             for (int launch = 0; launch < 500; launch++)
                 nothing<<<1, 1, 0, stream>>>();
         }},
    };

    for (std::string verb, subject, detail; std::cin >> verb >> subject >> detail;) {
        if (verb == "call") {
            void *function = dlsym(dlopen(subject.c_str(), RTLD_NOW), detail.c_str());
            std::cout << (function ? reinterpret_cast<int (*)()>(function)() : 0) << std::endl;
            continue;
        }

        const Clock::time_point start = Clock::now();
        double elapsed = 0;
        std::vector<double> times;
        for (const size_t count = std::stoul(detail); times.size() < count;) {
            const double before = elapsed;
            steps.at(subject)();
            CHECK(cudaStreamSynchronize(stream));
            elapsed = std::chrono::duration<double>(Clock::now() - start).count();
            times.push_back(elapsed - before);
        }
        for (size_t i = 0; i < times.size(); i++)
            std::printf("%c%.9f", i ? ',' : '[', times[i]);
        std::puts("]");
        std::fflush(stdout);
    }
}
