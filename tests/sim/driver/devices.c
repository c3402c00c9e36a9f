/* The simulated driver's eight GPUs. The last byte of a UUID is the GPU's number in the machine. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/driver_abi.h"
#include "tests/sim/driver/calls.h"

/* Which of the machine's GPUs the process knows by this number, or -1. */
static int gpu_of(int device)
{
    char *visible = getenv("CUDA_VISIBLE_DEVICES"), *end;

    if (!visible)
        return device < SIM_GPUS ? device : -1;
    for (;; visible = end + (*end == ',')) {
        long gpu = strtol(visible, &end, 10);
        if (end == visible || gpu < 0 || gpu >= SIM_GPUS)
            return -1;
        if (device-- == 0)
            return (int)gpu;
    }
}

int do_cuDeviceGetCount(int *count)
{
    for (*count = 0; *count < SIM_GPUS && gpu_of(*count) >= 0;)
        ++*count;
    return SIM_OK;
}

int do_cuDeviceGetUuid_v2(unsigned char *uuid, int device)
{
    memset(uuid, 0, 16);
    uuid[15] = (unsigned char)gpu_of(device);
    return gpu_of(device) < 0 ? SIM_E_INVALID_DEVICE : SIM_OK;
}

int do_cuDeviceGetName(char *name, int size, int device)
{
    snprintf(name, (size_t)size, "Simulated GPU%s",
             sim_setting("SIM_MIG", 0) ? " MIG 1g.10gb" : "");
    return gpu_of(device) < 0 ? SIM_E_INVALID_DEVICE : SIM_OK;
}

int do_cuDeviceGetAttribute(int *value, int attribute, int device)
{
    static const int values[] = {
        [DEVICE_CLOCK_RATE] = 1980000,
        [DEVICE_MULTIPROCESSOR_COUNT] = 132,
        [DEVICE_MAX_THREADS_PER_MULTIPROCESSOR] = 2048,
        [DEVICE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR] = 228 << 10,
        [DEVICE_MAX_REGISTERS_PER_MULTIPROCESSOR] = 65536,
        [DEVICE_MAX_BLOCKS_PER_MULTIPROCESSOR] = 32,
        [DEVICE_RESERVED_SHARED_MEMORY_PER_BLOCK] = 1024,
    };

    if (attribute < 0 || attribute > DEVICE_RESERVED_SHARED_MEMORY_PER_BLOCK)
        return SIM_E_INVALID_VALUE;
    *value = values[attribute];
    return gpu_of(device) < 0 ? SIM_E_INVALID_DEVICE : SIM_OK;
}
