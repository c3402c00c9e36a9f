// Lets a C++ linter read .cu files: what nvcc would have declared for device code.
#include <cuda_runtime.h>
#include <device_launch_parameters.h>

void __syncthreads();        // NOLINT(bugprone-reserved-identifier)
void __threadfence_system(); // NOLINT(bugprone-reserved-identifier)
long long clock64();
template <typename Number> Number atomicAdd(Number *sum, Number value);
void cudaGraphSetConditional(cudaGraphConditionalHandle handle, unsigned value);
template <typename Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *all, Kernel *kernel);
template <typename Kernel>
cudaError_t cudaFuncSetAttribute(Kernel *kernel, cudaFuncAttribute which, int value);

// scripts/lint moves what was in a launch's brackets into a call of this.
void launch_with(dim3 grid, dim3 block, size_t shared_bytes = 0, cudaStream_t stream = nullptr);

#ifndef cudaStreamGraphFireAndForget
#define cudaStreamGraphFireAndForget nullptr
#endif
