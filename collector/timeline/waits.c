/* Explains why operations that were ready did not start, by what ran in the middle of each wait. */
#include "collector/profile/occupancy.h"
#include "collector/profile/order.h"
#include "collector/timeline/concurrency.h"

#define SHORTEST_WAIT_NS 10000.0
#define FULL 0.9
#define SHORT_FACTOR                                                                               \
    10 /* an urgent stream's kernels are this much shorter than those before them */

/* The GPU at one moment of a sweep through its operations. */
struct sweep {
    const struct gpu_analysis *analysis;
    const struct device_fields *device;
    size_t started;
    VEC(const struct operation *) running; /* kernels */
    struct spans waited[WAIT_CAUSES];
};

enum {
    MOST_RUNNING = 256 /* twice what a GPU can run */
};

static struct occupancy occupancy_at(const struct sweep *sweep, const struct operation *kernel)
{
    return occupancy_of(&sweep->analysis->profile->variants.at[kernel->variant].fields,
                        sweep->device);
}

static void drop_ended(struct sweep *sweep, int64_t now)
{
    size_t kept = 0;

    vec_each (kernel, &sweep->running)
        if ((*kernel)->span.end > now)
            sweep->running.at[kept++] = *kernel;
    sweep->running.count = kept;
}

static void advance(struct sweep *sweep, int64_t now)
{
    drop_ended(sweep, now);
    for (; sweep->started < sweep->analysis->count; sweep->started++) {
        const struct operation *operation = analysis_at(sweep->analysis, sweep->started);

        if (operation->span.start > now)
            break;
        if (operation->kind == GPUTAP_OPERATION_KERNEL && operation->span.end > now &&
            sweep->running.count < MOST_RUNNING)
            vec_push(&sweep->running, operation);
    }
}

static void attribute(struct sweep *sweep, enum wait_cause cause, const struct operation *waiter,
                      struct span wait, struct culprit culprit)
{
    struct blame *blame = &sweep->analysis->gpu->waits[cause];

    spans_add(&sweep->waited[cause], wait);
    blame_add(blame, culprit, span_length(wait));
    blame->work_ns += span_length(waiter->span);
}

static struct culprit culprit_of(const struct sweep *sweep, const struct operation *operation)
{
    return (struct culprit){stack_behind(sweep->analysis->timeline, operation),
                            operation->kind == GPUTAP_OPERATION_KERNEL ? operation->variant
                                                                       : NO_ID};
}

static double mean_kernel_ns(const struct sweep *sweep, const struct operation *kernel)
{
    const struct stream_use *use = &sweep->analysis->uses[kernel->stream];
    return use->kernel_ns / (double)use->kernels;
}

/* A stream of higher priority waits only for a block to end, and nothing can cure that. */
static void blame_full_gpu(struct sweep *sweep, const struct operation *waiter, struct span wait,
                           const struct operation *largest)
{
    const struct timeline *timeline = sweep->analysis->timeline;

    if (stream_at(timeline, waiter->stream)->priority <
        stream_at(timeline, largest->stream)->priority)
        return;
    if (mean_kernel_ns(sweep, waiter) * SHORT_FACTOR < mean_kernel_ns(sweep, largest))
        attribute(sweep, WAIT_PRIORITY, waiter, wait, culprit_of(sweep, waiter));
    else if (!is_nccl(sweep->analysis->profile, waiter->variant))
        attribute(sweep, WAIT_SATURATED, waiter, wait, culprit_of(sweep, largest));
}

static void explain(struct sweep *sweep, const struct operation *waiter, const float *fills)
{
    struct span wait = {waiter->released, waiter->span.start};
    const struct operation *largest = NULL;
    bool shares_queue = false;
    double fill = 0;

    vec_each (each, &sweep->running) {
        const struct operation *kernel = *each;

        if (kernel->stream == waiter->stream)
            continue;
        fill += fills[kernel->variant];
        shares_queue |= kernel->queue == waiter->queue;
        if (!largest || fills[kernel->variant] > fills[largest->variant])
            largest = kernel;
    }
    if (largest && fill >= FULL)
        blame_full_gpu(sweep, waiter, wait, largest);
    else if (shares_queue)
        attribute(sweep, WAIT_QUEUE, waiter, wait, culprit_of(sweep, waiter));
}

static int64_t by_middle_of_wait(const void *id, const void *timeline)
{
    const struct operation *operation =
        &((const struct timeline *)timeline)->operations.at[*(const uint32_t *)id];
    return operation->released + (operation->span.start - operation->released) / 2;
}

/* Returns the share of the GPU that each of its variants holds. */
static float *measure_fills(const struct sweep *sweep)
{
    const struct gpu_analysis *analysis = sweep->analysis;
    size_t variants = analysis->profile->variants.count;
    float *fills = allocate(2 * variants, sizeof *fills), *warps = fills + variants;

    for (size_t i = 0; i < analysis->count; i++) {
        const struct operation *kernel = analysis_at(analysis, i);

        if (kernel->kind != GPUTAP_OPERATION_KERNEL)
            continue;
        if (!fills[kernel->variant]) {
            struct occupancy occupancy = occupancy_at(sweep, kernel);
            fills[kernel->variant] = (float)MIN(occupancy.waves, 1);
            warps[kernel->variant] = fills[kernel->variant] * (float)occupancy.warps;
        }
        analysis->gpu->block_bound_ns += fills[kernel->variant] * span_length(kernel->span);
        analysis->gpu->warp_bound_ns += warps[kernel->variant] * span_length(kernel->span);
    }
    return fills;
}

/* The legacy stream's own operations are the ones to change, whoever does the waiting. */
static void blame_default_stream(struct sweep *sweep, const struct operation *operation,
                                 struct culprit *legacy)
{
    struct span wait = {operation->ready, operation->released};

    if (stream_at(sweep->analysis->timeline, operation->stream)->kind == GPUTAP_STREAM_LEGACY)
        *legacy = culprit_of(sweep, operation);
    if (span_length(wait) > 0)
        attribute(sweep, WAIT_DEFAULT_STREAM, operation, wait, *legacy);
}

void waits_explain(const struct gpu_analysis *analysis)
{
    struct concurrency *gpu = analysis->gpu;
    struct sweep sweep = {analysis, profile_device(analysis->profile, gpu->process, gpu->device),
                          .started = 0};
    float *fills = measure_fills(&sweep);
    struct culprit legacy = {0, NO_ID};
    struct ids waiters = {0};

    for (size_t i = 0; i < analysis->count; i++) {
        const struct operation *operation = analysis_at(analysis, i);

        blame_default_stream(&sweep, operation, &legacy);
        if (operation->kind == GPUTAP_OPERATION_KERNEL &&
            (double)(operation->span.start - operation->released) >= SHORTEST_WAIT_NS)
            vec_push(&waiters, analysis->ids[i]);
    }
    sort_by(ITEMS(&waiters), by_middle_of_wait, analysis->timeline);
    vec_each (id, &waiters) {
        advance(&sweep, by_middle_of_wait(id, analysis->timeline));
        explain(&sweep, &analysis->timeline->operations.at[*id], fills);
    }
    for (int cause = 0; cause < WAIT_CAUSES; cause++) {
        spans_merge(&sweep.waited[cause]);
        gpu->waits[cause].ns = spans_within(&sweep.waited[cause], gpu->extent);
        vec_free(&sweep.waited[cause]);
    }
    vec_free(&sweep.running);
    vec_free(&waiters);
    free(fills);
}
