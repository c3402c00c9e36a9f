#include "collector/profile/hardware.h"

#include <math.h>

enum {
    FEW_STRETCHES = 256 /* twice as many are merged into about this many */
};

void hardware_init(struct hardware *hardware)
{
    hardware->gpus.value_size = sizeof(struct profiled_gpu);
    hardware->memories.value_size = sizeof(double);
    hardware->counted.value_size = sizeof(uint32_t);
}

static struct profiled_gpu *gpu_at(const struct hardware *hardware, uint32_t id)
{
    return table_value(&hardware->gpus, id);
}

void hardware_free(struct hardware *hardware)
{
    table_each (id, &hardware->gpus) {
        vec_free(&gpu_at(hardware, id)->stretches);
        vec_free(&gpu_at(hardware, id)->samples);
    }
    table_free(&hardware->counted);
    table_free(&hardware->gpus);
    table_free(&hardware->memories);
}

/* Stretches and samples both begin with their span. */
static int compare_spans(const void *left, const void *right)
{
    const struct span *a = left, *b = right;
    return ORDER(a->start, b->start) ?: ORDER(a->end, b->end);
}

/* Where samples overlap, the later one loses that part of its time. */
static void order_samples(struct profiled_gpu *gpu)
{
    int64_t end = INT64_MIN;
    size_t kept = 0;

    vec_sort(&gpu->samples, compare_spans);
    vec_each (sample, &gpu->samples) {
        sample->span.start = MAX(sample->span.start, end);
        if (span_length(sample->span) <= 0)
            continue;
        end = sample->span.end;
        gpu->samples.at[kept++] = *sample;
    }
    gpu->samples.count = kept;
}

void hardware_finish(struct hardware *hardware)
{
    table_each (id, &hardware->gpus) {
        vec_sort(&gpu_at(hardware, id)->stretches, compare_spans);
        order_samples(gpu_at(hardware, id));
    }
}

void hardware_start_period(struct hardware *hardware)
{
    table_each (id, &hardware->gpus)
        gpu_at(hardware, id)->is_of_last_period = true;
}

static void add_sums(struct gpu_sums *sums, const struct gpu_sums *more, double share)
{
    sums->ns += share * more->ns;
    sums->readings += share * more->readings;
    for (int i = 0; i < GPU_FIGURES; i++) {
        sums->known_ns[i] += share * more->known_ns[i];
        sums->figures[i] += share * more->figures[i];
        sums->peaks[i] = MAX(sums->peaks[i], more->peaks[i]);
    }
    sums->reasons_known_ns += share * more->reasons_known_ns;
    sums->busy_ns += share * more->busy_ns;
    sums->throttled_readings += share * more->throttled_readings;
    sums->throttled_ns += share * more->throttled_ns;
    for (int i = 0; i < CLOCK_CAUSES; i++) {
        sums->lowered_ns[i] += share * more->lowered_ns[i];
        sums->lost_ns[i] += share * more->lost_ns[i];
    }
}

/* Afterwards, any two neighbours together are longer than the limit, so few are left. */
static void merge_stretches(struct profiled_gpu *gpu)
{
    double limit_ns = 2 * gpu_sums_within(gpu, ALL_TIME).ns / FEW_STRETCHES;
    size_t last = 0;

    vec_sort(&gpu->stretches, compare_spans);
    for (size_t i = 1; i < gpu->stretches.count; i++) {
        struct gpu_stretch *kept = &gpu->stretches.at[last], *next = &gpu->stretches.at[i];

        if (kept->sums.ns + next->sums.ns > limit_ns) {
            gpu->stretches.at[++last] = *next;
        } else {
            kept->span = span_around(kept->span, next->span);
            add_sums(&kept->sums, &next->sums, 1);
        }
    }
    gpu->stretches.count = last + 1;
}

void gpu_add_stretch(struct profiled_gpu *gpu, const struct gpu_stretch *stretch)
{
    vec_push(&gpu->stretches, *stretch);
    if (gpu->stretches.count >= 2 * (size_t)FEW_STRETCHES)
        merge_stretches(gpu);
}

struct gpu_sums gpu_sums_within(const struct profiled_gpu *gpu, struct span span)
{
    struct gpu_sums sums = {0};

    vec_each (stretch, &gpu->stretches) {
        double ns = span_length(span_common(stretch->span, span));

        if (ns > 0)
            add_sums(&sums, &stretch->sums, ns / span_length(stretch->span));
    }
    return sums;
}

double gpu_mean(const struct gpu_sums *sums, enum gpu_figure figure)
{
    return sums->known_ns[figure] > 0 ? sums->figures[figure] / sums->known_ns[figure] : NAN;
}

double gpu_peak(const struct gpu_sums *sums, enum gpu_figure figure)
{
    return sums->known_ns[figure] > 0 ? sums->peaks[figure] : NAN;
}

enum clock_cause main_cause(const double ns[static CLOCK_CAUSES])
{
    enum clock_cause most = 0;

    for (enum clock_cause cause = 1; cause < CLOCK_CAUSES; cause++)
        most = ns[cause] > ns[most] ? cause : most;
    return ns[most] > 0 ? most : NO_CAUSE;
}

double gpu_lost_share(const struct gpu_sums *sums)
{
    double lost_ns = 0;

    for (int i = 0; i < CLOCK_CAUSES; i++)
        lost_ns += sums->lost_ns[i];
    return sums->busy_ns > 0 ? lost_ns / sums->busy_ns : 0;
}

size_t gpu_first_sample_after(const struct profiled_gpu *gpu, int64_t ns)
{
    size_t low = 0, high = gpu->samples.count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (gpu->samples.at[middle].span.end > ns)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}
