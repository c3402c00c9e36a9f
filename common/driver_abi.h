/* The little of the CUDA driver's interface that the agent calls. tests/abi.c checks it. */
#pragma once

/* X(NVIDIA's name, its number) */
#define DEVICE_ATTRIBUTES(X)                                                                       \
    X(CLOCK_RATE, 13)                                                                              \
    X(MULTIPROCESSOR_COUNT, 16)                                                                    \
    X(MAX_THREADS_PER_MULTIPROCESSOR, 39)                                                          \
    X(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 81)                                                    \
    X(MAX_REGISTERS_PER_MULTIPROCESSOR, 82)                                                        \
    X(MAX_BLOCKS_PER_MULTIPROCESSOR, 106)                                                          \
    X(RESERVED_SHARED_MEMORY_PER_BLOCK, 111)

enum device_attribute {
#define DECLARE_ATTRIBUTE(name, id) DEVICE_##name = (id),
    DEVICE_ATTRIBUTES(DECLARE_ATTRIBUTE)
};
