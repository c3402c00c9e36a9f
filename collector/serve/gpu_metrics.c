#include "collector/serve/gpu_metrics.h"

#include <math.h>

#include "collector/hardware/monitor.h"

#define THROTTLED_IF_BUSY 0.5

/* Gives a metric's value for one GPU, or NAN. */
typedef double gpu_value(const struct gpu_state *state, int which);

static double figure(const struct gpu_state *state, int which)
{
    return state->figures[which];
}

static double has_any_figure(const struct gpu_state *state, int unused)
{
    (void)unused;
    for (int i = 0; i < GPU_FIGURES; i++)
        if (!isnan(state->figures[i]))
            return 1;
    return 0;
}

static double is_lowered_by(const struct gpu_state *state, int cause)
{
    if (state->reasons == UNKNOWN_REASONS)
        return NAN;
    return (int)clock_cause_of(state) == cause;
}

static double lost_clock(const struct gpu_state *state, int unused)
{
    (void)unused;
    if (state->reasons == UNKNOWN_REASONS || isnan(state->figures[GPU_SM_CLOCK]))
        return NAN;
    return busy_share_of(state) >= THROTTLED_IF_BUSY ? lost_clock_of(state) : 0;
}

static void begin(FILE *out, const char *name, const char *meaning)
{
    fprintf(out, "# HELP gputap_gpu_%s %s, for the whole GPU.\n# TYPE gputap_gpu_%s gauge\n", name,
            meaning, name);
}

/* The collector has written each UUID itself, so none needs escaping. `cause` may be NULL. */
static void put_each(FILE *out, const char *name, const char *cause, gpu_value *value_of, int which)
{
    const struct watched_gpu *gpu;

    for (size_t i = 0; (gpu = monitor_gpu(i)); i++) {
        double value = gpu->serial ? value_of(&gpu->reading.state, which) : NAN;

        if (isnan(value))
            continue;
        fprintf(out, "gputap_gpu_%s{gpu_uuid=\"%s\"", name, gpu->reading.key.uuid);
        if (cause)
            fprintf(out, ",cause=\"%s\"", cause);
        fprintf(out, "%s} %.15g\n", gpu->reading.key.is_simulated ? ",simulated=\"true\"" : "",
                value);
    }
}

void put_gpu_metrics(FILE *out)
{
    if (!monitor_gpu(0))
        return;
    begin(out, "readable", "1 if NVML gives any figure");
    put_each(out, "readable", NULL, has_any_figure, 0);
    for (int i = 0; i < GPU_FIGURES; i++) {
        begin(out, gpu_figure_types[i].name, gpu_figure_types[i].meaning);
        put_each(out, gpu_figure_types[i].name, NULL, figure, i);
    }
    begin(out, "clock_lowered", "1 for the main cause of a lowered clock");
    for (int i = 0; i < CLOCK_CAUSES; i++)
        put_each(out, "clock_lowered", clock_cause_types[i].name, is_lowered_by, i);
    begin(out, "throttled_ratio", "The share of its clock that a busy, throttled GPU has lost");
    put_each(out, "throttled_ratio", NULL, lost_clock, 0);
}
