#include "collector/timeline/utilization.h"

#include <math.h>

#include "collector/profile/process.h"
#include "collector/timeline/peers.h"

#define LARGE_HOLE 0.1    /* of the GPU time was never measured */
#define QUEUED_GAP_NS 2e3 /* before a kernel that was queued already, as on an H200 */
#define LEAST_STEADY_STEPS 5

static bool has_warm_up(const struct profile *profile)
{
    return profile->flags & (RECORDING_FROM_START | RECORDING_WHOLE_COMMAND) &&
           !profile->filter->from.is_set;
}

static const struct step_series *steady_steps(const struct profile *profile, uint32_t process)
{
    const struct step_series *steps = loop_steps(&profile->processes.at[process].loop);

    return has_warm_up(profile) && steps && steps->count >= LEAST_STEADY_STEPS ? steps : NULL;
}

struct span *steady_spans(const struct profile *profile)
{
    struct span *spans = allocate(profile->processes.count, sizeof *spans);
    bool has_any = false;

    for (uint32_t id = 0; id < profile->processes.count; id++) {
        const struct step_series *steps = steady_steps(profile, id);

        spans[id] = steps ? steps->span : (struct span){INT64_MIN, INT64_MAX};
        has_any |= steps && profile->processes.at[id].flags & PROCESS_TIMELINE;
    }
    if (has_any)
        return spans;
    free(spans);
    return NULL;
}

static bool is_anchor(const struct anchor_fields *anchor, const struct site_fields *site)
{
    if (anchor->kind == GPUTAP_ANCHOR_KERNEL)
        return !site->graph_id && site->name == anchor->name;
    return site->graph_id &&
           (anchor->kind == GPUTAP_ANCHOR_ANY_GRAPH || site->graph_id == anchor->graph_id);
}

static void begin(struct utilization *use, const struct profile *profile)
{
    const struct profiled_process *process = &profile->processes.at[use->process];
    const struct process_loop *loop = &process->loop;

    use->steps = loop_steps(loop);
    use->is_of_loop = use->steps && loop->ticks_ns.in_loop >= 3 * mean_step_ns(use);
    use->observed_ns = use->is_of_loop ? loop->ticks_ns.in_loop
                       : has_warm_up(profile)
                           ? MIN(span_length(loop->launching), loop->ticks_ns.all)
                           : process->counts.seconds * 1e9;
    if (use->steps && has_warm_up(profile))
        use->warm_up_ns = span_length((struct span){loop->launching.start, use->steps->span.start});
}

/* `devices` has a bit for each GPU that a process has used. */
static void add_paths(struct utilization *uses, uint64_t *devices, double *all_ns,
                      const struct estimate *estimate)
{
    const struct profile *profile = estimate->profile;

    vec_each (path, &estimate->paths) {
        struct utilization *use = &uses[path->process];
        double ns = use->is_of_loop ? path->loop_gpu_ns : path->gpu_ns;
        const struct variant *variant = &profile->variants.at[path->variant];

        if (!all_ns[path->process])
            use->device = variant->fields.device;
        all_ns[path->process] += path->gpu_ns;
        use->gpu_ns += ns;
        if (!path->graph_id) {
            use->eager_ns += ns;
            use->eager_launches +=
                path->launches * (use->is_of_loop ? ns / MAX(path->gpu_ns, 1) : 1);
            if (!use->commonest || path->launches > use->commonest->launches)
                use->commonest = path;
        }
        use->phase_ns[phase_of(profile, path)] += ns;
        if (ns > 0 && !variant->is_name_only)
            devices[path->process] |= UINT64_C(1) << variant->fields.device % 64;
    }
}

static bool is_once_a_step(const struct utilization *use, const struct process_loop *loop,
                           const struct stratum *stratum)
{
    double steps = loop->ticks_ns.in_loop / mean_step_ns(use);

    return stratum->looped_launches.in_loop > 0 &&
           fabs(stratum->looped_launches.in_loop - steps) <= MAX(1.5, steps / 5);
}

/*
 * The anchor's launches count the steps that were not timed too. But a start-up or another thread
 * may launch the same kernel, so the count must agree with the sites that have one launch a step,
 * and roughly with the time.
 */
static void count_steps(struct utilization *uses, const struct profile *profile)
{
    double *by_sites = allocate(profile->processes.count, sizeof *by_sites);

    vec_each (stratum, &profile->strata) {
        uint32_t id = stratum->site.process;

        if (uses[id].steps && is_anchor(&uses[id].steps->anchor, &stratum->site))
            uses[id].step_count += stratum->launches;
        if (uses[id].steps && is_once_a_step(&uses[id], &profile->processes.at[id].loop, stratum))
            by_sites[id] = MAX(by_sites[id], stratum->launches);
    }
    for (struct utilization *use = uses; use < uses + profile->processes.count; use++) {
        if (!use->steps)
            continue;

        const struct process_loop *loop = &profile->processes.at[use->process].loop;
        double count = by_sites[use->process];
        double by_time =
            MAX(round(span_length(loop->launching) / mean_step_ns(use)), use->steps->count);
        if (use->steps->anchor.kind == GPUTAP_ANCHOR_RANGE || !use->step_count) {
            use->step_count = use->steps->count;
        } else if (count >= use->steps->count && use->step_count > count + 2) {
            use->step_count = count;
        } else if (use->step_count > 1.5 * by_time + 2) {
            use->step_count = by_time;
            use->is_counted_by_time = true;
        }
    }
    free(by_sites);
}

/* A timeline shows idle time itself. Several GPUs count as their mean. A trace has whole steps. */
static bool take_timeline(struct utilization *use, const struct concurrencies *gpus, bool is_trace)
{
    double count = 0, observed_ns = 0, idle_ns = 0;

    vec_each (gpu, gpus) {
        if (gpu->process != use->process)
            continue;

        struct span steps = is_trace && use->steps ? use->steps->span : gpu->extent;
        double ns = span_length(span_around(steps, gpu->extent));
        count++;
        observed_ns += ns;
        idle_ns += ns - gpu->busy_ns;
    }
    if (count > 0) {
        use->observed_ns = observed_ns / count;
        use->idle_ns = idle_ns / count;
    }
    return count > 0;
}

static int compare_paths(const void *left, const void *right)
{
    const struct path *a = left, *b = right;
    return ORDER(b->gpu_ns, a->gpu_ns) ?: ORDER(a->stack, b->stack);
}

/* A command's shut-down, after its last launch, is not part of the time observed. */
static struct host_amounts observed_part(const struct utilization *use,
                                         const struct profile *profile, uint32_t id)
{
    const struct process_loop *loop = &profile->processes.at[use->process].loop;
    const struct host_sums *sums = table_value(&loop->host, id);
    bool has_shut_down = has_warm_up(profile) && sums->after_ns == loop->launching.end;
    struct host_amounts later = has_shut_down ? sums->trailing : (struct host_amounts){0};

    if (use->is_of_loop)
        return (struct host_amounts){sums->ns.in_loop, sums->squares.in_loop,
                                     sums->samples.in_loop};
    return (struct host_amounts){sums->ns.all - later.ns, sums->squares.all - later.squares,
                                 sums->samples.all - later.samples};
}

static void add_host_samples(struct utilization *use, const struct profile *profile)
{
    const struct process_loop *loop = &profile->processes.at[use->process].loop;
    double all_ns = 0, squares = 0;

    table_each (id, &loop->host) {
        struct host_amounts part = observed_part(use, profile, id);

        all_ns += part.ns;
        squares += part.squares;
    }
    use->even_samples = all_ns * all_ns / MAX(squares, 1);
    table_each (id, &loop->host) {
        const struct host_key *key = table_key(&loop->host, id);
        struct host_amounts part = observed_part(use, profile, id);
        double samples = part.samples, ns = part.ns;
        struct path path = {use->process,
                            0,
                            key->stack,
                            NO_ID,
                            .host_flags = key->flags,
                            .samples = (uint64_t)samples,
                            .gpu_ns = use->observed_ns * ns / MAX(all_ns, 1)};

        if (samples > 0 && key->flags & GPUTAP_GPU_IS_IDLE) {
            vec_push(&use->idle_paths, path);
            use->idle_samples += samples;
            use->sampled_idle_ns += path.gpu_ns;
        } else if (samples > 0 && key->flags & GPUTAP_THREAD_WAITS) {
            vec_push(&use->waiting_paths, path);
        }
    }
    use->seen_idle_share = MIN(use->sampled_idle_ns / MAX(use->observed_ns, 1), 1);
    vec_sort(&use->idle_paths, compare_paths);
    vec_sort(&use->waiting_paths, compare_paths);
}

/* Their weights differ, so they count for about half as many of equal weight. */
static double sampling_margin_ns(const struct utilization *use)
{
    return 3 * use->sampled_idle_ns / sqrt(MAX(use->idle_samples / 2, 1));
}

/*
 * Idle time is known better than host samples know it. They miss some, such as short gaps, though.
 */
static void scale_host_samples(struct utilization *use)
{
    double seen_ns =
        MIN(MAX(use->idle_ns - QUEUED_GAP_NS * use->eager_launches, use->sampled_idle_ns),
            use->idle_ns);

    if (!use->sampled_idle_ns || use->sampled_idle_ns + sampling_margin_ns(use) < seen_ns)
        return;
    vec_each (path, &use->idle_paths)
        path->gpu_ns *= seen_ns / use->sampled_idle_ns;
    use->sampled_idle_ns = seen_ns;
}

/*
 * Kernels that overlap add up to more than the time that they cover, and only host samples see the
 * idle time between them. Those are few, so they decide only what they are sure of, and what NCCL's
 * kernels, which are meant to overlap, leave open.
 */
static double idle_from_samples(const struct utilization *use)
{
    double from_kernels = MAX(use->observed_ns - use->gpu_ns / use->gpus, 0);
    double compute_ns = (use->gpu_ns - use->phase_ns[PHASE_COMMUNICATION]) / use->gpus;

    if (use->sampled_idle_ns - sampling_margin_ns(use) > from_kernels)
        return use->sampled_idle_ns;
    return MAX(MIN(use->sampled_idle_ns, use->observed_ns - compute_ns), from_kernels);
}

static void mark_peers(struct utilization *use, const struct profile *profile)
{
    vec_each (path, &use->idle_paths) {
        path->is_for_peers = waits_for_peers(profile, path, uses_nccl(use));
        use->peers_ns += path->is_for_peers ? path->gpu_ns : 0;
    }
}

static int compare_uses(const void *left, const void *right)
{
    const struct utilization *a = left, *b = right;
    return ORDER(b->gpu_ns, a->gpu_ns) ?: ORDER(a->process, b->process);
}

void utilization_compute(struct utilizations *all, const struct estimate *estimate,
                         const struct concurrencies *gpus)
{
    const struct profile *profile = estimate->profile;
    size_t count = profile->processes.count;
    struct utilization *uses = allocate(count, sizeof *uses);
    uint64_t *devices = allocate(count, sizeof *devices);
    double *all_ns = allocate(count, sizeof *all_ns);
    bool sees_all = !filter_needs_samples(profile->filter) && !profile->filter->kernel.is_set;

    for (uint32_t id = 0; id < count; id++) {
        uses[id].process = id;
        begin(&uses[id], profile);
    }
    add_paths(uses, devices, all_ns, estimate);
    count_steps(uses, profile);
    for (struct utilization *use = uses; use < uses + count; use++) {
        const struct profiled_process *process = &profile->processes.at[use->process];
        bool is_timeline = take_timeline(use, gpus, is_imported(profile, use->process));

        if (!is_timeline && !has_launched(process))
            continue;
        add_host_samples(use, profile);
        use->is_idle_known =
            is_timeline ||
            (sees_all && use->observed_ns > 0 && !(process->flags & PROCESS_UNWEIGHTED) &&
             all_ns[use->process] > 0 &&
             estimate->untimed_ns[use->process] <= LARGE_HOLE * all_ns[use->process]);
        use->gpus = (uint32_t)MAX(__builtin_popcountll(devices[use->process]), 1);
        if (!is_timeline && use->is_idle_known)
            use->idle_ns = idle_from_samples(use);
        if (use->is_idle_known && !is_imported(profile, use->process))
            scale_host_samples(use);
        use->stepping_ns = is_timeline || use->is_of_loop
                               ? use->observed_ns
                               : MIN(span_length(process->loop.launching), use->observed_ns);
        mark_peers(use, profile);
        vec_push(all, *use);
    }
    vec_sort(all, compare_uses);
    free(uses);
    free(devices);
    free(all_ns);
}

void utilization_free(struct utilizations *all)
{
    vec_each (use, all) {
        vec_free(&use->idle_paths);
        vec_free(&use->waiting_paths);
    }
    vec_free(all);
}

const struct utilization *utilization_of(const struct utilizations *all, uint32_t process)
{
    vec_each (use, all)
        if (use->process == process)
            return use;
    return NULL;
}
