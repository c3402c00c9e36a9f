#include "collector/advice/throttled.h"

#include <math.h>

#define LEAST_READINGS 2.5 /* so three, of which the span may cut one */

static const char *const cures[CLOCK_CAUSES] = {
    [CAUSE_THERMAL] = "Check this GPU's cooling: fans, airflow and inlet temperature. Until it is "
                      "mended, run the job on another.",
    [CAUSE_POWER_BRAKE] = "The machine has told the GPU to draw less. Check its power supplies and "
                          "cables.",
    [CAUSE_HARDWARE] = "Check this GPU's cooling and power supply; `nvidia-smi -q -d PERFORMANCE` "
                       "may say which is at fault.",
    [CAUSE_POWER_CAP] = "If the limit is below what `nvidia-smi -q -d POWER` gives as the highest, "
                        "raise it with `nvidia-smi -pl`. If not, this is all that the GPU can do.",
    [CAUSE_SYNC_BOOST] = "Another GPU of its sync boost group is slower. Mend that one, or take "
                         "this one out of the group.",
    [CAUSE_SETTING] = "Unless the clock is held down on purpose, free it with `nvidia-smi -rgc` "
                      "and `nvidia-smi -rac`.",
};

/* The share of its time in which the process has kernels that a faster clock would shorten. */
static double working_share(const struct utilization *use)
{
    double own_ns = (use->gpu_ns - use->phase_ns[PHASE_COMMUNICATION]) / MAX(use->gpus, 1);

    return CLAMP(own_ns / use->observed_ns, 0, use->is_idle_known ? 1 - idle_share(use) : 1);
}

static char *describe_conditions(const struct gpu_sums *sums, enum clock_cause cause)
{
    double celsius = gpu_peak(sums, GPU_TEMPERATURE), limit = gpu_mean(sums, GPU_POWER_LIMIT);
    double usual = gpu_mean(sums, GPU_DEFAULT_POWER_LIMIT);

    if (cause == CAUSE_THERMAL && !isnan(celsius))
        return format_text(" It reached %.0f °C.", celsius);
    if (cause == CAUSE_POWER_CAP && !isnan(limit + usual))
        return format_text(" Its limit is %.0f W, and the default is %.0f W.", limit, usual);
    return format_text("%s", "");
}

static void describe(struct finding *finding, const struct gpu_sums *sums, enum clock_cause cause)
{
    double highest = gpu_peak(sums, GPU_MAX_SM_CLOCK), share = sums->throttled_ns / sums->busy_ns;
    double clock = highest * (1 - gpu_lost_share(sums) / share);
    char *conditions = describe_conditions(sums, cause);

    finding->evidence = format_text(
        "From %.0f readings of NVML: for %.0f%% of the GPU's busy time, %s held its clock at %s of "
        "%s MHz.%s Kernels that wait for memory would gain less than the clock.",
        sums->readings, 100 * share, clock_cause_types[cause].words, as_count(clock / 1e6).text,
        as_count(highest / 1e6).text, conditions);
    finding->figures[0] = (struct figure){"readings", round(sums->readings)};
    finding->figures[1] = (struct figure){"throttled_share", share};
    finding->figures[2] = (struct figure){"sm_clock_hertz", round(clock)};
    finding->figures[3] = (struct figure){"max_sm_clock_hertz", highest};
    free(conditions);
}

static void judge(struct findings *findings, const struct profile *profile,
                  const struct profiled_gpu *gpu, uint32_t device, const struct utilization *use)
{
    const struct profiled_process *process = &profile->processes.at[use->process];
    struct gpu_sums sums = gpu_sums_within(
        gpu, hardware_span(&profile->hardware, process->started_unix_ns, process->loop.launching));
    enum clock_cause cause = main_cause(sums.lost_ns);
    double share = MIN(gpu_lost_share(&sums) * working_share(use), 0.999);

    if (cause == NO_CAUSE || sums.throttled_readings < LEAST_READINGS || share < NOTABLE)
        return;
    if (cause == CAUSE_SETTING && gpu->samples.count) /* sampling may itself have fixed the clock */
        return;

    struct finding finding = {
        .id = "throttled",
        .title = "The GPU runs at a lowered clock",
        .cure = cures[cause],
        .cause = clock_cause_types[cause].name,
        .process = use->process,
        .device = device,
        .culprit.variant = NO_ID,
        .gain_ns = share * use->observed_ns,
        .share = share,
        .speedup = 1 / (1 - share),
        .is_upper_limit = true,
    };
    describe(&finding, &sums, cause);
    vec_push(findings, finding);
}

void throttled_find(struct findings *findings, const struct profile *profile,
                    const struct gpu_uses *gpus, const struct utilizations *uses)
{
    vec_each (gpu, gpus) {
        vec_each (user, &gpu->users) {
            const struct utilization *use = utilization_of(uses, user->process);

            if (use && use->observed_ns > 0 && user->has_kernels)
                judge(findings, profile, gpu->gpu, user->device, use);
        }
    }
}
