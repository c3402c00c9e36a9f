/* A kernel's record as messages carry it, in samples and timelines alike. */
#pragma once

#include "agent/output/names.h"
#include "common/cupti_abi.h"

static inline struct gputap_kernel kernel_as_message(const struct cupti_kernel *kernel,
                                                     const struct name *name)
{
    return (struct gputap_kernel){
        .start_ns = kernel->start,
        .end_ns = kernel->end,
        .name = name_id(name),
        .correlation_id = kernel->correlation_id,
        .graph_id = kernel->graph_id,
        .device = kernel->device,
        .stream = kernel->stream,
        .grid = {kernel->grid[0], kernel->grid[1], kernel->grid[2]},
        .shared_bytes = kernel->static_shared_bytes + kernel->dynamic_shared_bytes,
        .block = {(__u16)kernel->block[0], (__u16)kernel->block[1], (__u16)kernel->block[2]},
        .registers = kernel->registers,
    };
}
