// The library that visits.cu loads part-way.

__global__ void in_library()
{
}

extern "C" int launch_from_library(int times)
{
    for (int launch = 0; launch < times; launch++)
        in_library<<<1, 1>>>();
    return cudaStreamSynchronize(nullptr);
}
