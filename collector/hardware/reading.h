/* What NVML says of one whole GPU, whichever processes use it. */
#pragma once

#include "collector/hardware/gpu_key.h"
#include "collector/hardware/vendor.h"

/* Recordings have them in this order, so a new one goes last. */
enum gpu_figure {
    GPU_BUSY,
    GPU_SM,
    GPU_TENSOR,
    GPU_BANDWIDTH,
    GPU_MEMORY_BUSY,
    GPU_POWER,
    GPU_POWER_LIMIT,
    GPU_DEFAULT_POWER_LIMIT,
    GPU_SM_CLOCK,
    GPU_MAX_SM_CLOCK,
    GPU_MEMORY_CLOCK,
    GPU_TEMPERATURE,
    GPU_MEMORY_USED,
    GPU_MEMORY_TOTAL,
    GPU_PROCESSES,
    GPU_FIGURES
};

struct gpu_figure_type {
    const char *name; /* in JSON, and after "gputap_gpu_" in /metrics */
    const char *meaning;
    double step; /* a recording has whole numbers of these */
};

extern const struct gpu_figure_type gpu_figure_types[GPU_FIGURES];

/* Why a clock is lowered. Where NVML gives several reasons, the first of these counts. */
enum clock_cause {
    CAUSE_THERMAL,
    CAUSE_POWER_BRAKE,
    CAUSE_HARDWARE,
    CAUSE_POWER_CAP,
    CAUSE_SYNC_BOOST,
    CAUSE_SETTING,
    CLOCK_CAUSES,
    NO_CAUSE = CLOCK_CAUSES
};

struct clock_cause_type {
    const char *name, *words;
    uint64_t reasons; /* enum nvml_reason */
};

extern const struct clock_cause_type clock_cause_types[CLOCK_CAUSES];

#define UNKNOWN_REASONS UINT64_MAX

struct gpu_state {
    double figures[GPU_FIGURES]; /* NAN where unknown */
    uint64_t reasons;            /* enum nvml_reason, or UNKNOWN_REASONS */
};

enum {
    MOST_GPU_PROCESSES = 128
};

struct gpu_reading {
    struct gpu_key key;
    uint64_t end_ns, length_ns; /* CLOCK_MONOTONIC; a GPU's first reading has no length */
    struct gpu_state state;
    char problem[PROBLEM_BYTES]; /* why figures are missing, or "" */
    uint32_t process_count;
    struct {
        uint64_t pid, bytes;
    } processes[MOST_GPU_PROCESSES];
};

/* One of this moment, in which nothing is known yet. */
void reading_init(struct gpu_reading *reading, struct gpu_key key);

enum clock_cause clock_cause_of(const struct gpu_state *state);

/* The share of the time in which kernels ran. For a MIG instance, NVML has only a stand-in. */
double busy_share_of(const struct gpu_state *state);

/* The share of its highest clock that a throttled GPU has lost; 0 if it is not throttled. */
double lost_clock_of(const struct gpu_state *state);
