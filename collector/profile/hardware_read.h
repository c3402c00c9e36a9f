/* Reads the records about the GPUs themselves, and finds them again for a process. */
#pragma once

#include "collector/profile/profile.h"

void hardware_read_reading(struct profile *profile, struct fields *fields);
void hardware_read_memory(struct profile *profile, struct fields *fields);
void hardware_read_samples(struct profile *profile, struct fields *fields);
void hardware_read_counted(struct profile *profile, struct fields *fields);

/* The GPU that a process knows by this number; NULL if the recording says nothing of it. */
const struct profiled_gpu *hardware_gpu_of(const struct profile *profile, uint32_t process,
                                           uint32_t device);

/* A GPU's memory as NVML saw it twice a second, in bytes. What is not known is NAN. */
struct nvml_memory_use {
    double process_last, process_peak; /* with the context's own; NVML must know the same PID */
    double gpu_peak, gpu_total;        /* of all processes */
};

struct nvml_memory_use hardware_memory_of(const struct profile *profile, uint32_t process,
                                          uint32_t device);
