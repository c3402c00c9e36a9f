/* PC sampling on one CUDA context: turning it on and off, and passing its samples on. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct pc_device {
    void *context;
    struct pc_buffers *buffers; /* CUPTI keeps pointers into them; they are never freed */
    uint32_t device, factor;    /* the factor that CUPTI says is in use */

    bool is_on;
};

/*
 * One thread at a time calls all of these. The first two return CUPTI's result.
 * An idle device takes no samples, but CUPTI learns the code that is loaded meanwhile.
 */
int pc_device_enable(struct pc_device *device, bool is_idle);
int pc_device_disable(struct pc_device *device);

/* Empties CUPTI's buffers. Returns the pairs of instruction and reason that were sent. */
uint64_t pc_device_drain(struct pc_device *device, bool sends);

/* Fires stall_reason_map and gpu_config, once the device has been enabled. */
void pc_device_announce(const struct pc_device *device);

void pc_send_problem(const char *problem);
