/*
 * What a profile knows of the GPUs themselves. Its times are on one clock for all of the profile's
 * files, which hardware_time and hardware_span give.
 */
#pragma once

#include "collector/hardware/counter_sample.h"
#include "collector/hardware/reading.h"
#include "collector/profile/spans.h"
#include "collector/util/table.h"

/* Sums over readings, each weighted by its length. */
struct gpu_sums {
    double ns, readings;
    double known_ns[GPU_FIGURES], figures[GPU_FIGURES];
    double peaks[GPU_FIGURES]; /* not sums, but the highest of each */
    double reasons_known_ns, lowered_ns[CLOCK_CAUSES];

    /* These count only the time in which kernels ran. */
    double busy_ns;
    double throttled_readings, throttled_ns;
    double lost_ns[CLOCK_CAUSES]; /* the part of the last that the highest clock could save */
};

/* One reading; in a long recording, several. */
struct gpu_stretch {
    struct span span;
    struct gpu_sums sums;
};

struct gpu_sample {
    struct span span;
    uint16_t figures[COUNTED_FIGURES];
};

struct profiled_gpu {
    VEC(struct gpu_sample) samples; /* of its counters; once it is finished, in order and apart */
    VEC(struct gpu_stretch) stretches; /* some hundreds at most, in order once it is finished */
    uint32_t problem;                  /* the latest, as a string id; or 0 */
    bool is_of_last_period;            /* in a live view: the next reading replaces all this */
};

struct hardware {
    uint64_t origin_unix_ns;
    struct table gpus;     /* struct gpu_key to struct profiled_gpu */
    struct table memories; /* process and device to the peak in bytes, as a double */
    struct table counted;  /* process and device to why samples are missing, as a string id or 0 */
    bool has_counters;     /* some file was made with --counters */
};

void hardware_init(struct hardware *hardware);
void hardware_free(struct hardware *hardware);
void hardware_finish(struct hardware *hardware);
void hardware_start_period(struct hardware *hardware);

static inline int64_t hardware_time(const struct hardware *hardware, uint64_t unix_ns)
{
    return CLAMP((int64_t)(unix_ns - hardware->origin_unix_ns), -FARTHEST_NS, FARTHEST_NS);
}

/* `span` counts from the start of a file. */
static inline struct span hardware_span(const struct hardware *hardware, uint64_t started_unix_ns,
                                        struct span span)
{
    int64_t start = hardware_time(hardware, started_unix_ns);

    return (struct span){start + span.start, start + span.end};
}

void gpu_add_stretch(struct profiled_gpu *gpu, const struct gpu_stretch *stretch);

/* A stretch that is partly within the span counts in part. */
struct gpu_sums gpu_sums_within(const struct profiled_gpu *gpu, struct span span);

/* The index of the first sample that ends after this moment; or their count. */
size_t gpu_first_sample_after(const struct profiled_gpu *gpu, int64_t ns);

/* NAN if no reading had that figure. */
double gpu_mean(const struct gpu_sums *sums, enum gpu_figure figure);
double gpu_peak(const struct gpu_sums *sums, enum gpu_figure figure);

/* The cause with the most time in one of the arrays of struct gpu_sums, or NO_CAUSE. */
enum clock_cause main_cause(const double ns[static CLOCK_CAUSES]);

/* The share of the kernels' time that throttling cost, at most. */
double gpu_lost_share(const struct gpu_sums *sums);

#define ALL_TIME ((struct span){-4 * FARTHEST_NS, 4 * FARTHEST_NS})
