#include "collector/hardware/pm_plan.h"

#include <math.h>

#include "collector/util/vec.h"

#define OF_PEAK(counter) counter ".avg.pct_of_peak_sustained_elapsed"
#define WILDEST_PERCENT 150 /* a sample's edges can take a value a little past 100 */

static const char *const metrics[COUNTED_FIGURES] = {
    [COUNTED_SM] = OF_PEAK("sm__cycles_active"),
    [COUNTED_TENSOR] = OF_PEAK("sm__pipe_tensor_cycles_active_realtime"),
    [COUNTED_BANDWIDTH] = OF_PEAK("gpu__dram_throughput"),
    [COUNTED_INSTRUCTIONS] = OF_PEAK("sm__inst_executed_realtime"),
};

/*
 * A pipe can be full while instructions are issued at half of the peak rate, so the first of these
 * that fits into the pass is sampled too.
 */
static const char *const pipes[] = {OF_PEAK("sm__inst_executed_pipe_fma_realtime"),
                                    OF_PEAK("sm__inst_executed_pipe_alu_realtime"), NULL};

static bool is_one_pass(struct pm_plan *plan, struct pm_library *pm)
{
    struct cupti_pm_add_metrics add = {PM_HEAD(cupti_pm_add_metrics), .host = plan->host,
                                       .names = plan->names, .count = plan->count};
    struct cupti_pm_image_size size = {PM_HEAD(cupti_pm_image_size), .host = plan->host};

    if (pm->ProfilerHostConfigAddMetrics(&add) || pm->ProfilerHostGetConfigImageSize(&size))
        return false;
    plan->configuration = (struct cupti_image){allocate(size.size, 1), size.size};

    struct cupti_pm_fill_image fill = {PM_HEAD(cupti_pm_fill_image), .object = plan->host,
                                       .size = size.size, .bytes = plan->configuration.bytes};
    struct cupti_pm_passes passes = {PM_HEAD(cupti_pm_passes), .size = size.size,
                                     .bytes = plan->configuration.bytes};
    return !pm->ProfilerHostGetConfigImage(&fill) && !pm->ProfilerHostGetNumOfPasses(&passes) &&
           passes.passes == 1;
}

bool pm_plan_make(struct pm_plan *plan, struct pm_library *pm, const char *chip,
                  const uint8_t *availability)
{
    for (size_t i = 0; i < COUNT_OF(pipes); i++) {
        struct cupti_pm_new_host made = {PM_HEAD(cupti_pm_new_host), .profiler = CUPTI_PM_PROFILER,
                                         .chip = chip, .availability = availability};

        if (!PM_CALL(pm, ProfilerHostInitialize, &made))
            return false;
        *plan = (struct pm_plan){.host = made.host, .count = COUNTED_FIGURES + (pipes[i] != NULL)};
        memcpy((void *)plan->names, (const void *)metrics, sizeof metrics);
        plan->names[COUNTED_FIGURES] = pipes[i];
        if (is_one_pass(plan, pm))
            return true;
        pm_plan_free(plan, pm);
    }
    return set_problem(pm->problem,
                       "this GPU, a %s, cannot sample tensor and bandwidth use together", chip);
}

void pm_plan_free(struct pm_plan *plan, struct pm_library *pm)
{
    if (plan->host)
        pm->ProfilerHostDeinitialize(
            &(struct cupti_pm_object){PM_HEAD(cupti_pm_object), .object = plan->host});
    free(plan->configuration.bytes);
    *plan = (struct pm_plan){0};
}

bool pm_plan_figures(const struct pm_plan *plan, const double *values,
                     uint16_t figures[static COUNTED_FIGURES])
{
    memset(figures, 0, COUNTED_FIGURES * sizeof *figures);
    for (size_t i = 0; i < plan->count; i++) {
        uint16_t *figure = &figures[i < COUNTED_FIGURES ? i : COUNTED_INSTRUCTIONS];

        if (!(values[i] >= 0 && values[i] <= WILDEST_PERCENT))
            return false;

        uint16_t share = (uint16_t)round(MIN(values[i], 100) / 100 * COUNTED_WHOLE);
        *figure = MAX(*figure, share);
    }
    return true;
}
