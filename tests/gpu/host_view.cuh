// Lets a C++ linter read .cu files: what nvcc would have declared for device code.
#include <cuda_runtime.h>
#include <device_launch_parameters.h>

void __syncthreads(); // NOLINT(bugprone-reserved-identifier)
long long clock64();
template <typename Number> Number atomicAdd(Number *sum, Number value);
void cudaGraphSetConditional(cudaGraphConditionalHandle handle, unsigned value);
#ifndef cudaStreamGraphFireAndForget
#define cudaStreamGraphFireAndForget nullptr
#endif
