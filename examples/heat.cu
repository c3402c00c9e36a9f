// Heat spreading through a plate: a small CUDA program to profile, with eager and graph launches.
#include <chrono>
#include <cstdio>
#include <cstdlib>

constexpr int SIDE = 4096;
constexpr int CELLS = SIDE * SIDE;
constexpr int THREADS = 256;

__global__ void add_heat(float *plate)
{
    plate[CELLS / 2 + SIDE / 2 + threadIdx.x] += 1;
}

__global__ void diffuse(const float *from, float *to)
{
    const unsigned cell = blockIdx.x * blockDim.x + threadIdx.x;

    if (cell >= SIDE && cell < CELLS - SIDE)
        to[cell] = (from[cell - 1] + from[cell + 1] + from[cell - SIDE] + from[cell + SIDE]) / 4;
}

__global__ void total_heat(const float *plate, double *total)
{
    double sum = 0;

    for (unsigned cell = blockIdx.x * blockDim.x + threadIdx.x; cell < CELLS;
         cell += gridDim.x * blockDim.x)
        sum += plate[cell];
    atomicAdd(total, sum);
}

static void check(cudaError_t result)
{
    if (result != cudaSuccess) {
        std::fprintf(stderr, "heat: %s\n", cudaGetErrorString(result));
        std::exit(1);
    }
}

static cudaGraphExec_t capture_steps(cudaStream_t stream, float *plate, float *spare)
{
    cudaGraph_t graph;
    cudaGraphExec_t steps;

    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    for (int step = 0; step < 20; step++) {
        add_heat<<<1, THREADS, 0, stream>>>(plate);
        diffuse<<<CELLS / THREADS, THREADS, 0, stream>>>(plate, spare);
        diffuse<<<CELLS / THREADS, THREADS, 0, stream>>>(spare, plate);
    }
    check(cudaStreamEndCapture(stream, &graph));
    check(cudaGraphInstantiate(&steps, graph));
    return steps;
}

int main()
{
    const size_t bytes = 2 * sizeof(float) * CELLS;
    cudaStream_t stream;
    float *plates;
    double *total, heat = 0;

    check(cudaStreamCreate(&stream));
    check(cudaMalloc(&plates, bytes));
    check(cudaMalloc(&total, sizeof *total));
    check(cudaMemset(plates, 0, bytes));

    cudaGraphExec_t steps = capture_steps(stream, plates, plates + CELLS);
    const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(3);
    while (std::chrono::steady_clock::now() < end) {
        check(cudaGraphLaunch(steps, stream));
        check(cudaMemsetAsync(total, 0, sizeof *total, stream));
        total_heat<<<128, THREADS, 0, stream>>>(plates, total);
        check(cudaMemcpy(&heat, total, sizeof heat, cudaMemcpyDeviceToHost));
    }
    std::printf("heat in the plate: %.0f\n", heat);
}
