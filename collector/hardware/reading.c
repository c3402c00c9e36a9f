#include "collector/hardware/reading.h"

#include <math.h>

#include "common/nvml_abi.h"

#define LEAST_LOSS 0.1
#define LEAST_LOSS_AT_FULL_POWER 0.4 /* matrix products take healthy GPUs well below their peak */

const struct gpu_figure_type gpu_figure_types[GPU_FIGURES] = {
    [GPU_BUSY] = {"busy_ratio", "The share of the time in which any kernel ran", 1e-4},
    [GPU_SM] = {"sm_ratio", "The share of multiprocessors that had work", 1e-4},
    [GPU_TENSOR] = {"tensor_ratio", "The share of the time in which tensor cores worked", 1e-4},
    [GPU_BANDWIDTH] = {"bandwidth_ratio", "The share of memory bandwidth that was used", 1e-4},
    [GPU_MEMORY_BUSY] = {"memory_busy_ratio", "The share of the time with memory traffic", 1e-4},
    [GPU_POWER] = {"power_watts", "The power drawn", 1e-3},
    [GPU_POWER_LIMIT] = {"power_limit_watts", "The power limit in force", 1e-3},
    [GPU_DEFAULT_POWER_LIMIT] = {"default_power_limit_watts", "The default power limit", 1e-3},
    [GPU_SM_CLOCK] = {"sm_clock_hertz", "The multiprocessors' clock", 1e6},
    [GPU_MAX_SM_CLOCK] = {"max_sm_clock_hertz", "The multiprocessors' highest clock", 1e6},
    [GPU_MEMORY_CLOCK] = {"memory_clock_hertz", "The memory's clock", 1e6},
    [GPU_TEMPERATURE] = {"temperature_celsius", "The chip's temperature", 1},
    [GPU_MEMORY_USED] = {"memory_used_bytes", "The memory in use", 1},
    [GPU_MEMORY_TOTAL] = {"memory_total_bytes", "The memory installed", 1},
    [GPU_PROCESSES] = {"processes", "The processes that have a context", 1},
};

const struct clock_cause_type clock_cause_types[CLOCK_CAUSES] = {
    [CAUSE_THERMAL] = {"thermal", "heat", NVML_REASON_WARM | NVML_REASON_HOT},
    [CAUSE_POWER_BRAKE] = {"power_brake", "the power brake", NVML_REASON_POWER_BRAKE},
    [CAUSE_HARDWARE] = {"hardware", "a hardware slowdown", NVML_REASON_HARDWARE},
    [CAUSE_POWER_CAP] = {"power_cap", "the power cap", NVML_REASON_POWER_CAP},
    [CAUSE_SYNC_BOOST] = {"sync_boost", "sync boost", NVML_REASON_SYNC_BOOST},
    [CAUSE_SETTING] = {"setting", "a clock setting", NVML_REASON_SETTING | NVML_REASON_DISPLAY},
};

void reading_init(struct gpu_reading *reading, struct gpu_key key)
{
    *reading = (struct gpu_reading){.key = key, .end_ns = now_ns()};
    reading->state.reasons = UNKNOWN_REASONS;
    for (int figure = 0; figure < GPU_FIGURES; figure++)
        reading->state.figures[figure] = NAN;
}

enum clock_cause clock_cause_of(const struct gpu_state *state)
{
    if (state->reasons == UNKNOWN_REASONS || state->reasons & NVML_REASON_IDLE)
        return NO_CAUSE;

    enum clock_cause cause = 0;
    while (cause < CLOCK_CAUSES && !(state->reasons & clock_cause_types[cause].reasons))
        cause++;
    return cause;
}

double busy_share_of(const struct gpu_state *state)
{
    const double *figures = state->figures;

    if (!isnan(figures[GPU_BUSY]))
        return MIN(figures[GPU_BUSY], 1);
    return isnan(figures[GPU_SM]) ? !(state->reasons & NVML_REASON_IDLE) : MIN(figures[GPU_SM], 1);
}

double lost_clock_of(const struct gpu_state *state)
{
    const double *figures = state->figures;
    enum clock_cause cause = clock_cause_of(state);
    bool is_limit_lowered = figures[GPU_POWER_LIMIT] < 0.98 * figures[GPU_DEFAULT_POWER_LIMIT];
    bool is_at_full_power = cause == CAUSE_POWER_CAP && !is_limit_lowered;

    if (cause == NO_CAUSE || !(figures[GPU_SM_CLOCK] > 0 && figures[GPU_MAX_SM_CLOCK] > 0))
        return 0;

    double loss = 1 - figures[GPU_SM_CLOCK] / figures[GPU_MAX_SM_CLOCK];
    return loss >= (is_at_full_power ? LEAST_LOSS_AT_FULL_POWER : LEAST_LOSS) ? loss : 0;
}
