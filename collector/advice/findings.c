#include "collector/advice/findings.h"

#include <math.h>

#include "collector/advice/sampled.h"
#include "collector/profile/occupancy.h"
#include "collector/profile/process.h"
#include "collector/profile/source.h"
#include "collector/util/units.h"

#define DEFAULT_CONNECTIONS 8
#define MOST_CONNECTIONS 32.0
#define TRACING_DOUBT_NS 1000.0 /* on a fast host, tracing may add this much less to a launch */

/* Each rule fills the finding in, and returns the time that decides whether it is one. */
typedef double rule(struct finding *finding, const struct profile *profile,
                    const struct concurrency *gpu);

/* What is left to gain once the streams overlap as far as their own order and the GPU allow. */
static double room_for_overlap(const struct concurrency *gpu, double bound_ns)
{
    return MAX(gpu->busy_ns - MAX(gpu->busiest_stream_ns, bound_ns), 0);
}

/*
 * A trace may not say which queue a kernel used. Then the sign is more streams than the default
 * number of queues, and kernels that wait for longer than they run, on a GPU known to have room.
 */
static bool shares_queues(const struct concurrency *gpu)
{
    const struct blame *waits = &gpu->waits[WAIT_QUEUE];

    if (gpu->queues)
        return gpu->kernel_streams > gpu->queues && gpu->queues < MOST_CONNECTIONS;
    return gpu->kernel_streams > DEFAULT_CONNECTIONS && gpu->block_bound_ns > 0 &&
           waits->each_ns > waits->work_ns;
}

static char *queue_evidence(const struct concurrency *gpu)
{
    const struct blame *waits = &gpu->waits[WAIT_QUEUE];
    struct label count = count_of(waits), time = mean_time(waits->each_ns, waits->count);

    if (!gpu->queues)
        return format_text("%u streams ran kernels. %s kernels were ready, and the GPU had room, "
                           "but they waited %s each. Shared queues are the likely cause; this "
                           "trace does not say which queue each stream used.",
                           gpu->kernel_streams, count.text, time.text);
    return format_text("%u streams ran kernels on %u hardware queue%s. %s kernels were ready, and "
                       "the GPU had room, but they waited %s each behind other streams in their "
                       "queue.",
                       gpu->kernel_streams, gpu->queues, gpu->queues == 1 ? "" : "s", count.text,
                       time.text);
}

static double hardware_queues(struct finding *finding, const struct profile *profile,
                              const struct concurrency *gpu)
{
    const struct blame *waits = &gpu->waits[WAIT_QUEUE];
    const struct device_fields *device = profile_device(profile, gpu->process, gpu->device);
    double bound_ns = MAX(gpu->block_bound_ns, gpu->streams_ns / MOST_CONNECTIONS);

    *finding = (struct finding){
        .id = "hardware-queues",
        .title = "Streams share hardware queues, and wait for each other",
        .cure = device && device->connections == 1 && gpu->nccl_ns > 0
                    ? "CUDA_DEVICE_MAX_CONNECTIONS is 1 and NCCL is in use. Some training stacks "
                      "set that on purpose, to order communication before compute; raise it only "
                      "if yours does not."
                    : "Raise CUDA_DEVICE_MAX_CONNECTIONS to the number of busy streams; the "
                      "default is 8 and the most is 32.",
        .evidence = queue_evidence(gpu),
        .figures = {{"streams", gpu->kernel_streams},
                    {"queues", gpu->queues ? (double)gpu->queues : NAN},
                    {"waits", (double)waits->count},
                    {"waited_ns", waits->each_ns}},
        .culprit = blame_culprit(waits),
        .gain_ns = MIN(waits->ns, room_for_overlap(gpu, bound_ns)),
    };
    return shares_queues(gpu) ? finding->gain_ns : 0;
}

static double default_stream(struct finding *finding, const struct profile *profile,
                             const struct concurrency *gpu)
{
    const struct blame *waits = &gpu->waits[WAIT_DEFAULT_STREAM];

    (void)profile;
    *finding = (struct finding){
        .id = "default-stream",
        .title = "The legacy default stream makes the others take turns",
        .cure = "Create the other streams with cudaStreamNonBlocking, move this work to a stream "
                "of its own, or compile with --default-stream per-thread.",
        .evidence = format_text("%s operations waited %s each, only because work in the default "
                                "stream and in blocking streams is ordered.",
                                count_of(waits).text, mean_time(waits->each_ns, waits->count).text),
        .figures = {{"waits", (double)waits->count}, {"waited_ns", waits->each_ns}},
        .culprit = blame_culprit(waits),
        .gain_ns =
            MIN(waits->ns, room_for_overlap(gpu, gpu->block_bound_ns) + gpu->gaps[GAP_QUEUED].ns),
        .is_upper_limit = true,
    };
    return MIN(waits->ns, room_for_overlap(gpu, gpu->block_bound_ns));
}

static double over_synchronization(struct finding *finding, const struct profile *profile,
                                   const struct concurrency *gpu)
{
    const struct blame *gaps = &gpu->gaps[GAP_SYNCHRONIZING];

    (void)profile;
    *finding = over_synchronization_finding();
    finding->evidence =
        format_text("The GPU stood idle after %s host waits, for %s each. There were "
                    "%.1f operations to a wait.",
                    count_of(gaps).text, mean_time(gaps->ns, gaps->count).text,
                    (double)gpu->operations / (double)MAX(gaps->count, 1));
    finding->figures[0] = (struct figure){"waits", (double)gaps->count};
    finding->figures[1] = (struct figure){"idle_ns", gaps->ns};
    finding->culprit = blame_culprit(gaps);
    finding->gain_ns = gaps->ns;
    return gaps->count > 1 ? gaps->ns : 0;
}

static double pageable_copy(struct finding *finding, const struct profile *profile,
                            const struct concurrency *gpu)
{
    const struct blame *copies = &gpu->pageable;
    double bandwidth = gpu->pageable_bytes / MAX(copies->work_ns, 1);

    (void)profile;
    *finding = (struct finding){
        .id = "pageable-copy",
        .title = "Copies from or to pageable memory are staged, and hold the host",
        .cure = "Use pinned memory: cudaMallocHost, cudaHostRegister, or pin_memory=True with "
                "non_blocking=True.",
        .evidence = format_text("%s copies moved %.1f MB of pageable memory at %.1f GB/s. For %s "
                                "of them, no kernel ran.",
                                count_of(copies).text, gpu->pageable_bytes / 1e6, bandwidth,
                                as_time(copies->ns).text),
        .figures = {{"copies", (double)copies->count},
                    {"bytes", gpu->pageable_bytes},
                    {"bytes_per_second", bandwidth * 1e9},
                    {"exposed_ns", copies->ns}},
        .culprit = blame_culprit(copies),
        .gain_ns = copies->ns,
        .is_upper_limit = true,
    };
    return copies->ns;
}

static double no_copy_overlap(struct finding *finding, const struct profile *profile,
                              const struct concurrency *gpu)
{
    const struct blame *copies = &gpu->pinned;
    double gain_ns =
        MAX(gpu->kernel_ns + copies->ns - MAX(gpu->kernel_ns, gpu->pinned_direction_ns), 0);

    (void)profile;
    *finding = (struct finding){
        .id = "no-copy-overlap",
        .title = "Copies and kernels take turns",
        .cure = "Double-buffer: split the data, and copy one part on one stream while another "
                "stream computes on the part before.",
        .evidence = format_text("%s copies between host and device took %s, and for %s of that no "
                                "kernel ran. Kernels took %s.",
                                count_of(copies).text, as_time(copies->each_ns).text,
                                as_time(copies->ns).text, as_time(gpu->kernel_ns).text),
        .figures = {{"copies", (double)copies->count},
                    {"copy_ns", copies->each_ns},
                    {"exposed_ns", copies->ns},
                    {"kernel_ns", gpu->kernel_ns}},
        .culprit = blame_culprit(copies),
        .gain_ns = MIN(gain_ns + gpu->gaps[GAP_QUEUED].ns, copies->ns + gpu->gaps[GAP_QUEUED].ns),
        .is_upper_limit = true,
    };
    return MIN(gain_ns, gpu->kernel_ns);
}

static double launch_bound(struct finding *finding, const struct profile *profile,
                           const struct concurrency *gpu)
{
    const struct blame *gaps = &gpu->gaps[GAP_LAUNCHING];
    double doubtful_ns = MIN((double)gaps->count * TRACING_DOUBT_NS, gpu->gaps[GAP_TRACING].ns);

    *finding = launch_bound_finding(profile, gpu->process);
    finding->evidence =
        format_text("The GPU waited for the host before %s kernels, for %s each beyond "
                    "what tracing added. They ran for %s each.",
                    count_of(gaps).text, mean_time(gaps->ns, gaps->count).text,
                    mean_time(gaps->work_ns, gaps->count).text);
    finding->figures[0] = (struct figure){"kernels", (double)gaps->count};
    finding->figures[1] = (struct figure){"idle_ns", gaps->ns};
    finding->figures[2] = (struct figure){"kernel_ns", gaps->work_ns};
    finding->culprit = blame_culprit(gaps);
    finding->gain_ns = gaps->ns + doubtful_ns;
    finding->doubtful_ns = doubtful_ns;
    return gaps->count > 1 ? gaps->ns : 0;
}

/* It is a finding even with nothing to gain, since it says that more streams are no use. */
static double saturated(struct finding *finding, const struct profile *profile,
                        const struct concurrency *gpu)
{
    const struct blame *waits = &gpu->waits[WAIT_SATURATED];
    struct culprit culprit = blame_culprit(waits);
    struct occupancy occupancy = {.limit = ""};

    if (culprit.variant != NO_ID)
        occupancy = occupancy_of(&profile->variants.at[culprit.variant].fields,
                                 profile_device(profile, gpu->process, gpu->device));
    *finding = (struct finding){
        .id = "saturated",
        .title = "One kernel fills the GPU, so more streams cannot help",
        .cure =
            *occupancy.limit
                ? "Tune the kernel so that its blocks take less of what limits them; or drop the "
                  "streams."
                : "Its warps fill the GPU: make the kernel itself faster, and drop the streams.",
        .evidence = format_text(
            "%s kernels were ready but waited %s each for room. The kernel's grid is %.1f times "
            "what the GPU can hold: %u block%s on a multiprocessor, with %.0f%% of its warps%s%s.",
            count_of(waits).text, mean_time(waits->each_ns, waits->count).text, occupancy.waves,
            occupancy.blocks, occupancy.blocks == 1 ? "" : "s", 100 * occupancy.warps,
            *occupancy.limit ? ", limited by " : "", occupancy.limit),
        .figures = {{"waits", (double)waits->count},
                    {"waited_ns", waits->each_ns},
                    {"waves", occupancy.waves},
                    {"occupancy", occupancy.warps}},
        .culprit = culprit,
        .gain_ns = MIN(waits->ns, room_for_overlap(gpu, gpu->warp_bound_ns)),
        .is_upper_limit = true,
    };
    return waits->ns / 4;
}

static double priority(struct finding *finding, const struct profile *profile,
                       const struct concurrency *gpu)
{
    const struct blame *waits = &gpu->waits[WAIT_PRIORITY];

    (void)profile;
    *finding = (struct finding){
        .id = "priority",
        .title = "Short kernels queue behind long ones",
        .cure = "If they are urgent, give them a stream from cudaStreamCreateWithPriority, or "
                "torch.cuda.Stream(priority=-1).",
        .evidence = format_text("%s kernels of %s each waited %s each to start, behind long "
                                "kernels of a stream whose priority is no lower.",
                                count_of(waits).text, mean_time(waits->work_ns, waits->count).text,
                                mean_time(waits->each_ns, waits->count).text),
        .figures = {{"waits", (double)waits->count},
                    {"waited_ns", waits->each_ns},
                    {"kernel_ns", waits->work_ns}},
        .culprit = blame_culprit(waits),
        .gain_ns = waits->ns,
        .speedup = 1 + waits->each_ns / MAX(waits->work_ns, 1),
        .is_upper_limit = true,
        .is_latency = true,
    };
    return waits->ns;
}

/* Keeps the finding if the time that decides, `weight_ns`, is notable; and frees it otherwise. */
static void consider(struct findings *findings, struct finding finding, double weight_ns,
                     double observed_ns)
{
    if (observed_ns <= 0 || weight_ns < NOTABLE * observed_ns) {
        free(finding.evidence);
        return;
    }
    finding.share = MIN(finding.gain_ns / (observed_ns + finding.doubtful_ns), 0.999);
    finding.speedup = finding.speedup ?: 1 / (1 - finding.share);
    vec_push(findings, finding);
}

/* Shares are of the time that the work would have taken untraced. */
static void judge_timeline(struct findings *findings, const struct profile *profile,
                           const struct concurrency *gpu, const struct utilization *use)
{
    static rule *const rules[] = {hardware_queues, default_stream,  over_synchronization,
                                  pageable_copy,   no_copy_overlap, launch_bound,
                                  saturated,       priority};
    double observed_ns = span_length(gpu->extent) - gpu->gaps[GAP_TRACING].ns;
    struct finding found[COUNT_OF(rules) + 2];

    judge_host_gaps(found + COUNT_OF(rules), profile, gpu, use);
    for (size_t i = 0; i < COUNT_OF(found); i++) {
        double weight_ns =
            i < COUNT_OF(rules) ? rules[i](&found[i], profile, gpu) : found[i].gain_ns;

        found[i].process = gpu->process;
        found[i].device = gpu->device;
        consider(findings, found[i], weight_ns, observed_ns);
    }
}

static void judge_process(struct findings *findings, const struct estimate *estimate,
                          const struct utilization *use)
{
    struct finding found[SAMPLED_FINDINGS];

    judge_samples(found, estimate, use);
    for (size_t i = 0; i < COUNT_OF(found); i++) {
        found[i].process = use->process;
        consider(findings, found[i], found[i].gain_ns, use->observed_ns);
    }
}

static int compare_findings(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;
    return ORDER(MAX(b->gain_ns, b->precedence_ns), MAX(a->gain_ns, a->precedence_ns)) ?: strcmp(a->id, b->id) ?: ORDER(a->process, b->process);
}

void findings_compute(struct findings *findings, const struct estimate *estimate,
                      const struct concurrencies *gpus, const struct utilizations *uses)
{
    const struct profile *profile = estimate->profile;

    vec_each (gpu, gpus)
        judge_timeline(findings, profile, gpu, utilization_of(uses, gpu->process));
    vec_each (use, uses)
        if (!(profile->processes.at[use->process].flags & PROCESS_TIMELINE))
            judge_process(findings, estimate, use);
}

/* A straggler's finding has the gain for the job, which the rank's own idle time overstates. */
static bool repeats_straggler(const struct findings *findings, const struct finding *finding,
                              const struct profile *profile)
{
    if (strcmp(finding->id, "host-bound") != 0 || finding->repeats)
        return false;

    struct symbol own = source_of(profile, finding->culprit.stack);
    for (const struct finding *each = findings->at; each < finding; each++) {
        if (each->process != finding->process || strcmp(each->id, "straggler") != 0)
            continue;

        struct symbol source = source_of(profile, each->culprit.stack);
        return own.line && own.line == source.line && own.file == source.file;
    }
    return false;
}

void findings_sort(struct findings *findings, const struct profile *profile)
{
    struct table firsts = {.value_size = sizeof(struct finding *)};

    vec_sort(findings, compare_findings);
    vec_each (finding, findings) {
        if (profile->processes.at[finding->process].rank == NO_ID || !profile->jobs.of_process)
            continue;

        struct symbol source = source_of(profile, finding->culprit.stack);
        uint64_t key[] = {(uintptr_t)finding->id, profile->jobs.of_process[finding->process],
                          source.file, source.line};
        struct finding **first = (struct finding **)table_get(&firsts, key, sizeof key);

        finding->is_repeat = *first && (*first)->process != finding->process;
        *first = *first ?: finding;
        (*first)->repeats += finding->is_repeat;
    }
    vec_each (finding, findings)
        finding->is_repeat |= repeats_straggler(findings, finding, profile);
    table_free(&firsts);
}

void findings_free(struct findings *findings)
{
    vec_each (finding, findings)
        free(finding->evidence);
    vec_free(findings);
}

struct label finding_owners(const struct profile *profile, const struct finding *finding)
{
    struct label first = process_title(profile, finding->process), all;

    snprintf(all.text, sizeof all.text, "%.20s and %u more", first.text, finding->repeats);
    return finding->repeats ? all : first;
}

const char *finding_kernel(const struct profile *profile, const struct finding *finding)
{
    if (finding->culprit.variant != NO_ID)
        return profile_kernel_name(profile,
                                   profile->variants.at[finding->culprit.variant].fields.name);
    return finding->kernel ? profile_text(profile, finding->kernel) : NULL;
}

char *finding_gain(const struct finding *finding)
{
    const char *bound = finding->is_upper_limit ? "up to" : "about";

    if (finding->outcome)
        return format_text("%s", finding->outcome);
    if (finding->is_latency)
        return format_text("those kernels done %s %.0f× as soon; the rest no faster", bound,
                           finding->speedup);
    if (finding->share < 0.005)
        return format_text(finding->cause ? "little, while other ranks are late by turns"
                                          : "none from overlap");
    return format_text("%s %.2f× as fast, saving %.0f%% of the time", bound, finding->speedup,
                       100 * finding->share);
}
