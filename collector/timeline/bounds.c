#include "collector/timeline/bounds.h"

#include <math.h>

#include "collector/profile/hardware_read.h"

#define BOUND_FROM 0.6        /* of the peak; below that, a kernel is limited by something else */
#define LEAST_COVER (2.0 / 3) /* of a launch's time, by samples that count */
#define LEAST_MEASURED 0.5    /* of a kernel's time while sampling ran */

enum {
    FEWEST_SAMPLES = 4
};

struct bound_sums {
    double ns[LAUNCH_FATES];
    double launches, figures[COUNTED_FIGURES]; /* of those measured; the second times their ns */
};

/* What is known of one GPU's sharing. */
struct crowd {
    bool has_hidden_user;
    struct spans all, shared; /* the second: when two operations or more ran at once */
};

struct run {
    struct span span;               /* on the hardware's clock */
    const struct profiled_gpu *gpu; /* or NULL */
    uint32_t process;
};

static struct run run_of(const struct profile *profile, const struct operation *operation)
{
    const struct timeline *timeline = &profile->timeline;
    uint32_t process = owned_at(&timeline->streams, operation->stream)->process;
    uint32_t device = profile->variants.at[operation->variant].fields.device;

    return (struct run){hardware_span(&profile->hardware,
                                      profile->processes.at[process].started_unix_ns,
                                      operation->span),
                        hardware_gpu_of(profile, process, device), process};
}

static struct crowd *crowd_of(struct table *crowds, const struct profiled_gpu *gpu)
{
    return table_get(crowds, &(uintptr_t){(uintptr_t)gpu}, sizeof(uintptr_t));
}

static int compare_starts(const void *left, const void *right)
{
    return ORDER(((const struct span *)left)->start, ((const struct span *)right)->start);
}

static void find_shared(struct crowd *crowd)
{
    int64_t busy_until = INT64_MIN;

    vec_sort(&crowd->all, compare_starts);
    vec_each (span, &crowd->all) {
        if (span->start < busy_until)
            spans_add(&crowd->shared, (struct span){span->start, MIN(span->end, busy_until)});
        busy_until = MAX(busy_until, span->end);
    }
    spans_merge(&crowd->shared);
    vec_free(&crowd->all);
}

static void find_crowds(struct table *crowds, const struct profile *profile)
{
    const struct table *counted = &profile->hardware.counted;

    vec_each (operation, &profile->timeline.operations) {
        struct run run = run_of(profile, operation);
        struct crowd *crowd = crowd_of(crowds, run.gpu);

        if (run.gpu && run.gpu->samples.count)
            vec_push(&crowd->all, run.span);
    }
    table_each (id, counted) {
        const struct owned *use = owned_at(counted, id);

        crowd_of(crowds, hardware_gpu_of(profile, use->process, use->number))->has_hidden_user |=
            !profile->processes.at[use->process].kept;
    }
    table_each (id, crowds)
        find_shared(table_value(crowds, id));
}

/* Gives the means of the samples that count, if the launch is measured. */
static enum launch_fate measure(struct run run, const struct crowd *crowd,
                                double means[static COUNTED_FIGURES])
{
    const struct gpu_sample *all = run.gpu->samples.at, *end = all + run.gpu->samples.count;
    const struct gpu_sample *sample = all + gpu_first_sample_after(run.gpu, run.span.start);
    double ns = span_length(run.span), touched_ns = 0, inside_ns = 0, alone_ns = 0;
    size_t inside = 0, alone = 0;

    for (; sample < end && sample->span.start < run.span.end; sample++) {
        double length = span_length(sample->span);

        touched_ns += span_length(span_common(sample->span, run.span));
        if (sample->span.start < run.span.start || sample->span.end > run.span.end)
            continue;
        inside++;
        inside_ns += length;
        if (spans_within(&crowd->shared, sample->span) > 0)
            continue;
        alone++;
        alone_ns += length;
        for (int i = 0; i < COUNTED_FIGURES; i++)
            means[i] += length * sample->figures[i] / COUNTED_WHOLE;
    }
    if (touched_ns < LEAST_COVER * ns)
        return UNSAMPLED;
    if (inside < FEWEST_SAMPLES || inside_ns < LEAST_COVER * ns)
        return TOO_SHORT;
    if (alone < FEWEST_SAMPLES || alone_ns < LEAST_COVER * ns)
        return OVERLAPPED;
    for (int i = 0; i < COUNTED_FIGURES; i++)
        means[i] /= alone_ns;
    return means[COUNTED_SM] > 0 ? MEASURED : MISMATCHED;
}

static enum launch_fate fate_of(struct run run, const struct crowd *crowd,
                                double means[static COUNTED_FIGURES])
{
    if (!run.gpu || !run.gpu->samples.count)
        return UNSAMPLED;
    if (crowd->has_hidden_user)
        return BESIDE_HIDDEN;

    /* This keeps the work in proportion where many long kernels run at once. */
    if (spans_within(&crowd->shared, run.span) > (1 - LEAST_COVER) * span_length(run.span))
        return OVERLAPPED;
    return measure(run, crowd, means);
}

static bool is_kept(const struct profile *profile, const struct operation *operation)
{
    const struct variant *variant = &profile->variants.at[operation->variant];
    const struct call *call =
        operation->call == NO_ID ? NULL : &profile->timeline.calls.at[operation->call];

    return operation->kind == GPUTAP_OPERATION_KERNEL && variant->name_kept &&
           profile->stacks.at[call ? call->stack : 0].kept &&
           filter_keeps_place(profile->filter, variant->fields.device, variant->fields.stream) &&
           filter_share_of(profile->filter, (uint64_t)MAX(operation->span.start, 0), 0);
}

static void add_launch(struct bounds *bounds, const struct profile *profile, struct table *crowds,
                       const struct operation *operation)
{
    struct run run = run_of(profile, operation);
    uint32_t key[] = {profile->variants.at[operation->variant].fields.name,
                      profile->processes.at[run.process].group};
    double means[COUNTED_FIGURES] = {0}, ns = span_length(run.span);
    enum launch_fate fate = fate_of(run, crowd_of(crowds, run.gpu), means);
    struct bound_sums *sums = table_get(&bounds->sums, key, sizeof key);

    bounds->has_samples |= run.gpu && run.gpu->samples.count;
    sums->ns[fate] += ns;
    sums->launches += fate == MEASURED;
    for (int i = 0; i < COUNTED_FIGURES && fate == MEASURED; i++)
        sums->figures[i] += ns * means[i];
}

static void note_problems(const struct profile *profile, struct notes *notes)
{
    const struct table *counted = &profile->hardware.counted;
    struct table noted = {0};

    table_each (id, counted) {
        const uint32_t *problem = table_value(counted, id);

        if (*problem && profile->processes.at[owned_at(counted, id)->process].kept)
            table_intern(&noted, problem, sizeof *problem);
    }
    table_each (id, &noted)
        vec_push(notes,
                 format_text("Samples of the GPU's counters are missing: %s.",
                             profile_text(profile, *(const uint32_t *)table_key(&noted, id))));
    table_free(&noted);
}

void bounds_compute(struct bounds *bounds, const struct profile *profile, struct notes *notes)
{
    struct table crowds = {.value_size = sizeof(struct crowd)};

    *bounds = (struct bounds){.is_wanted = profile->hardware.has_counters,
                              .sums.value_size = sizeof(struct bound_sums)};
    if (!bounds->is_wanted)
        return;
    note_problems(profile, notes);
    find_crowds(&crowds, profile);
    vec_each (operation, &profile->timeline.operations)
        if (is_kept(profile, operation))
            add_launch(bounds, profile, &crowds, operation);
    table_each (id, &crowds)
        vec_free(&((struct crowd *)table_value(&crowds, id))->shared);
    table_free(&crowds);
}

void bounds_free(struct bounds *bounds)
{
    table_free(&bounds->sums);
}

/* NULL if enough of the kernel's time was measured. */
static const char *why_unknown(const struct bound_sums *sums)
{
    static const char *const words[LAUNCH_FATES] = {
        [TOO_SHORT] = "too short",
        [OVERLAPPED] = "overlaps other work",
        [BESIDE_HIDDEN] = "shares the GPU with a process that is left out",
        [MISMATCHED] = "the counters saw no kernel",
        [UNSAMPLED] = "not sampled",
    };
    enum launch_fate most = UNSAMPLED;
    double sampled_ns = sums->ns[MEASURED], most_ns = 0;

    for (enum launch_fate fate = MEASURED + 1; fate < UNSAMPLED; fate++) {
        sampled_ns += sums->ns[fate];
        most = sums->ns[fate] > most_ns ? fate : most;
        most_ns = MAX(most_ns, sums->ns[fate]);
    }
    return sums->ns[MEASURED] > 0 && sums->ns[MEASURED] >= LEAST_MEASURED * sampled_ns
               ? NULL
               : words[most];
}

static const char *verdict_on(const double figures[static COUNTED_FIGURES])
{
    double compute = MAX(figures[COUNTED_TENSOR], figures[COUNTED_INSTRUCTIONS]);

    if (MAX(compute, figures[COUNTED_BANDWIDTH]) < BOUND_FROM)
        return "neither";
    return compute > figures[COUNTED_BANDWIDTH] ? "compute" : "memory";
}

struct kernel_bound bound_of(const struct bounds *bounds, const struct profile *profile,
                             const struct kernel_row *row)
{
    static const struct bound_sums nothing;
    uint32_t key[] = {table_find(&profile->strings, row->name, strlen(row->name)), row->group};
    uint32_t id = table_find(&bounds->sums, key, sizeof key);
    const struct bound_sums *sums = id == NO_ID ? &nothing : table_value(&bounds->sums, id);
    struct kernel_bound bound = {.why_unknown = why_unknown(sums),
                                 .measured_launches = sums->launches};
    double ns = 0;

    for (int fate = 0; fate < LAUNCH_FATES; fate++)
        ns += sums->ns[fate];
    bound.measured_share = sums->ns[MEASURED] / MAX(ns, 1);
    for (int i = 0; i < COUNTED_FIGURES; i++)
        bound.figures[i] = bound.why_unknown ? NAN : sums->figures[i] / sums->ns[MEASURED];
    bound.verdict = bound.why_unknown ? "unknown" : verdict_on(bound.figures);
    return bound;
}
