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

/*
 * The most bytes of a GPU that NVML saw a process hold, with those of its context. NVML is asked
 * twice a second. NAN if it never listed the process.
 */
double hardware_peak_bytes(const struct profile *profile, uint32_t process, uint32_t device);
