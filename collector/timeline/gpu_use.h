/* The GPUs that a report's processes use, each with NVML's figures for that time. */
#pragma once

#include "collector/profile/hardware_read.h"
#include "collector/profile/notes.h"

struct gpu_user {
    uint32_t process, device; /* the second is the process's own number for the GPU */
    bool has_kernels;         /* there, that were timed and that the filter keeps */
};

struct gpu_use {
    const struct profiled_gpu *gpu;
    VEC(struct gpu_user) users; /* never empty */
    struct span span;           /* from their first launch on, on the hardware's clock */
    struct gpu_sums sums;
};

struct gpu_uses {
    VEC_FIELDS(struct gpu_use);
};

/* The GPUs that have readings, the most throttled first. Adds a note for each kind of problem. */
void gpu_uses_compute(struct gpu_uses *uses, const struct profile *profile, struct notes *notes);
void gpu_uses_free(struct gpu_uses *uses);

static inline const struct device_fields *gpu_use_device(const struct profile *profile,
                                                         const struct gpu_use *use)
{
    return profile_device(profile, use->users.at[0].process, use->users.at[0].device);
}

static inline bool gpu_use_is_simulated(const struct profile *profile, const struct gpu_use *use)
{
    return profile->processes.at[use->users.at[0].process].flags & GPUTAP_SIMULATED;
}
