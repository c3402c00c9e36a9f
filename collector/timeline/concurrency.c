#include "collector/timeline/concurrency.h"

#include "collector/profile/order.h"

enum {
    MOST_QUEUES_LISTED = 64
};

void blame_extend(struct blame *blame, struct culprit culprit, double ns)
{
    blame->culprits.value_size = sizeof(double);
    *(double *)table_get(&blame->culprits, &culprit, sizeof culprit) += ns;
    blame->each_ns += ns;
}

void blame_add(struct blame *blame, struct culprit culprit, double ns)
{
    blame_extend(blame, culprit, ns);
    blame->count++;
}

struct culprit blame_culprit(const struct blame *blame)
{
    struct culprit worst = {0, NO_ID};
    double most = -1;

    table_each (id, &blame->culprits) {
        const struct culprit *culprit = table_key(&blame->culprits, id);
        double ns = *(const double *)table_value(&blame->culprits, id);
        if (ns > most) {
            worst = *culprit;
            most = ns;
        }
    }
    return worst;
}

static int64_t by_end(const void *id, const void *timeline)
{
    return ((const struct timeline *)timeline)->operations.at[*(const uint32_t *)id].span.end;
}

static void measure_levels(const struct gpu_analysis *analysis)
{
    struct concurrency *gpu = analysis->gpu;
    uint32_t *ends =
        order_by((struct items){(void *)analysis->ids, analysis->count, sizeof *analysis->ids},
                 by_end, analysis->timeline);
    int64_t now = gpu->extent.start = analysis_at(analysis, 0)->span.start;

    for (size_t started = 0, ended = 0; ended < analysis->count;) {
        int64_t end = analysis_at(analysis, ends[ended])->span.end;
        bool starts =
            started < analysis->count && analysis_at(analysis, started)->span.start <= end;
        int64_t next = starts ? analysis_at(analysis, started)->span.start : end;

        gpu->level_ns[MIN(started - ended, OVERLAP_LEVELS - 1)] += (double)(next - now);
        now = next;
        started += starts;
        ended += !starts;
    }
    gpu->extent.end = now;
    gpu->busy_ns = span_length(gpu->extent) - gpu->level_ns[0];
    free(ends);
}

enum layer {
    KERNELS,
    COMPUTE, /* kernels other than NCCL's */
    NCCL,
    COPIES,
    PAGEABLE, /* with the calls, which stage them */
    PINNED,
    PINNED_IN,
    PINNED_OUT,
    LAYERS
};

static void add_copy(const struct gpu_analysis *analysis, const struct operation *copy,
                     struct spans *layers)
{
    struct culprit culprit = {stack_behind(analysis->timeline, copy), NO_ID};
    struct concurrency *gpu = analysis->gpu;
    struct span span = copy->span;

    spans_add(&layers[COPIES], span);
    if (is_pageable(copy)) {
        if (copy->call != NO_ID && !copy->graph_id) {
            struct span call = analysis->timeline->calls.at[copy->call].span;
            span = span_common(span_around(span, call), gpu->extent);
        }
        spans_add(&layers[PAGEABLE], span);
        blame_add(&gpu->pageable, culprit, span_length(span));
        gpu->pageable.work_ns += span_length(copy->span);
        gpu->pageable_bytes += (double)copy->bytes;
    } else if (is_host_memory(copy->from) != is_host_memory(copy->to)) {
        spans_add(&layers[PINNED], span);
        spans_add(&layers[is_host_memory(copy->from) ? PINNED_IN : PINNED_OUT], span);
        blame_add(&gpu->pinned, culprit, span_length(span));
    }
}

static void measure_overlaps(const struct gpu_analysis *analysis)
{
    struct concurrency *gpu = analysis->gpu;
    struct spans layers[LAYERS] = {0};
    double ns[LAYERS];

    for (size_t i = 0; i < analysis->count; i++) {
        const struct operation *operation = analysis_at(analysis, i);

        if (operation->kind == GPUTAP_OPERATION_COPY) {
            add_copy(analysis, operation, layers);
        } else if (operation->kind == GPUTAP_OPERATION_KERNEL) {
            spans_add(&layers[KERNELS], operation->span);
            spans_add(&layers[is_nccl(analysis->profile, operation->variant) ? NCCL : COMPUTE],
                      operation->span);
        }
    }
    for (int layer = 0; layer < LAYERS; layer++)
        ns[layer] = spans_merge(&layers[layer]);
    gpu->kernel_ns = ns[KERNELS];
    gpu->copy_ns = ns[COPIES];
    gpu->hidden_copy_ns = spans_overlap(&layers[COPIES], &layers[KERNELS]);
    gpu->nccl_ns = ns[NCCL];
    gpu->exposed_nccl_ns = ns[NCCL] - spans_overlap(&layers[NCCL], &layers[COMPUTE]);
    gpu->pageable.ns = ns[PAGEABLE] - spans_overlap(&layers[PAGEABLE], &layers[KERNELS]);
    gpu->pinned.ns = ns[PINNED] - spans_overlap(&layers[PINNED], &layers[KERNELS]);
    gpu->pinned_direction_ns = MAX(ns[PINNED_IN], ns[PINNED_OUT]);
    for (size_t i = 0; i < analysis->count && gpu->nccl_ns > 0; i++)
        if (!is_nccl(analysis->profile, analysis_at(analysis, i)->variant))
            spans_add(&gpu->work, analysis_at(analysis, i)->span);
    for (int layer = 0; layer < LAYERS; layer++)
        vec_free(&layers[layer]);
}

static void measure_delays(const struct gpu_analysis *analysis)
{
    const struct timeline *timeline = analysis->timeline;
    struct histogram delays = {0};
    bool has_any = false;

    for (size_t i = 0; i < analysis->count; i++) {
        const struct operation *operation = analysis_at(analysis, i);
        const struct call *call =
            operation->call == NO_ID ? NULL : &timeline->calls.at[operation->call];

        if (!call || !is_launch(call) || operation != operation_of(timeline, call, 0))
            continue;
        histogram_add(&delays, (uint64_t)MAX(operation->span.start - call->span.start, 0), 1);
        has_any = true;
    }
    if (has_any) {
        analysis->gpu->delay_p50_ns = histogram_quantile(&delays, 0.5);
        analysis->gpu->delay_p99_ns = histogram_quantile(&delays, 0.99);
    }
    histogram_free(&delays);
}

static void add_once(struct ids *ids, uint32_t id)
{
    vec_each (known, ids)
        if (*known == id)
            return;
    if (ids->count < MOST_QUEUES_LISTED)
        vec_push(ids, id);
}

static int compare_uses(const void *left, const void *right)
{
    const struct stream_use *a = left, *b = right;
    return ORDER(b->busy_ns, a->busy_ns) ?: ORDER(a->stream, b->stream);
}

/* A stream belongs to one GPU, so all GPUs share `uses`. */
static void measure_streams(const struct gpu_analysis *analysis, struct stream_use *uses)
{
    struct concurrency *gpu = analysis->gpu;
    struct ids streams = {0}, queues = {0};

    for (size_t i = 0; i < analysis->count; i++) {
        const struct operation *operation = analysis_at(analysis, i);
        const struct queue_key *queue = queue_at(analysis->timeline, operation->queue);
        struct stream_use *use = &uses[operation->stream];

        if (!use->operations++)
            vec_push(&streams, operation->stream);
        use->stream = operation->stream;
        use->busy_ns += span_length(operation->span);
        if (operation->kind != GPUTAP_OPERATION_KERNEL)
            continue;
        use->kernels++;
        use->kernel_ns += span_length(operation->span);
        if (analysis->profile->processes.at[gpu->process].flags & PROCESS_LACKS_QUEUES)
            continue;
        add_once(&use->queues, queue->number);
        add_once(&queues, queue->number);
    }
    vec_each (stream, &streams) {
        vec_push(&gpu->streams, uses[*stream]);
        gpu->kernel_streams += uses[*stream].kernels > 0;
        gpu->streams_ns += uses[*stream].busy_ns;
    }
    vec_sort(&gpu->streams, compare_uses);
    gpu->busiest_stream_ns = gpu->streams.at[0].busy_ns;
    gpu->queues = (uint32_t)queues.count;
    vec_free(&streams);
    vec_free(&queues);
}

static int compare_gpus(const void *left, const void *right)
{
    const struct concurrency *a = left, *b = right;
    return ORDER(a->process, b->process) ?: ORDER(a->device, b->device);
}

/* Filters on streams and kernels do not apply: what they left out would show as gaps. */
void concurrency_compute(struct concurrencies *gpus, const struct profile *profile,
                         const struct span *within)
{
    const struct timeline *timeline = &profile->timeline;
    const struct filter *filter = profile->filter;
    struct ids *members = allocate(table_count(&timeline->gpus), sizeof *members);
    struct stream_use *uses = allocate(table_count(&timeline->streams), sizeof *uses);
    bool *launches = allocate(table_count(&timeline->threads), sizeof *launches);

    vec_each (call, &timeline->calls)
        launches[call->thread] |= is_launch(call);
    for (uint32_t i = 0; i < timeline->operations.count; i++) {
        const struct operation *operation = &timeline->operations.at[i];
        const struct span *span =
            within ? &within[owned_at(&timeline->streams, operation->stream)->process] : NULL;

        if (filter_share_of(filter, (uint64_t)MAX(operation->span.start, 0), 0) &&
            (!span || (operation->span.start >= span->start && operation->span.start < span->end)))
            vec_push(&members[gpu_of(timeline, operation)], i);
    }
    table_each (id, &timeline->gpus) {
        const struct owned *key = owned_at(&timeline->gpus, id);
        struct concurrency gpu = {key->process, key->number, .operations = members[id].count};
        struct gpu_analysis analysis = {profile,           timeline, &gpu,    members[id].at,
                                        members[id].count, uses,     launches};

        if (analysis.count && (!filter->device.is_set || filter->device.value == gpu.device)) {
            measure_levels(&analysis);
            measure_overlaps(&analysis);
            measure_delays(&analysis);
            measure_streams(&analysis, uses);
            gaps_explain(&analysis);
            waits_explain(&analysis);
            vec_push(gpus, gpu);
        }
        vec_free(&members[id]);
    }
    vec_sort(gpus, compare_gpus);
    free(members);
    free(uses);
    free(launches);
}

void concurrency_free(struct concurrencies *gpus)
{
    vec_each (gpu, gpus) {
        vec_each (use, &gpu->streams)
            vec_free(&use->queues);
        vec_free(&gpu->streams);
        vec_free(&gpu->longest);
        vec_free(&gpu->peer_gaps);
        vec_free(&gpu->work);
        for (int cause = 0; cause < GAP_CAUSES; cause++)
            table_free(&gpu->gaps[cause].culprits);
        for (int cause = 0; cause < WAIT_CAUSES; cause++)
            table_free(&gpu->waits[cause].culprits);
        table_free(&gpu->input_gaps.culprits);
        table_free(&gpu->other_host_gaps.culprits);
        table_free(&gpu->pageable.culprits);
        table_free(&gpu->pinned.culprits);
    }
    vec_free(gpus);
}
