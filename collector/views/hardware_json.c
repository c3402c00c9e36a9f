#include "collector/views/hardware_json.h"

#include <math.h>

#include "collector/views/rank_json.h"

enum {
    SHARE_DECIMALS = 4,
    FIGURE_DIGITS = 6,
};

static void put_figure(struct json *json, const char *key, double value)
{
    if (value >= 1e6)
        json_rounded(json, key, value);
    else
        json_significant(json, key, value, FIGURE_DIGITS);
}

static void put_figures(struct json *json, const char *key, const struct gpu_sums *sums,
                        double (*figure_of)(const struct gpu_sums *, enum gpu_figure))
{
    json_break_line(json);
    json_begin_object(json, key);
    for (int i = 0; i < GPU_FIGURES; i++)
        put_figure(json, gpu_figure_types[i].name, figure_of(sums, i));
    json_end_object(json);
}

static double lowered_share(const struct gpu_sums *sums, enum clock_cause cause)
{
    return sums->reasons_known_ns > 0 ? sums->lowered_ns[cause] / sums->reasons_known_ns : NAN;
}

static void put_users(struct json *json, const struct profile *profile, const struct gpu_use *use)
{
    json_begin_array(json, "used_by");
    vec_each (user, &use->users) {
        json_begin_object(json, NULL);
        put_process_json(json, profile, user->process);
        json_uint(json, "device", user->device);
        json_rounded(json, "peak_memory_bytes",
                     hardware_peak_bytes(profile, user->process, user->device));
        json_end_object(json);
    }
    json_end_array(json);
}

#define each_stretch(stretch, use)                                                                 \
    vec_each (stretch, &(use)->gpu->stretches)                                                     \
        if (span_length(span_common((stretch)->span, (use)->span)) > 0)

/* One array for each figure, which takes far less room than an object for each time. */
static void put_series(struct json *json, const struct profile *profile, const struct gpu_use *use)
{
    int64_t start = hardware_time(&profile->hardware, profile->started_unix_ns);

    json_break_line(json);
    json_begin_object(json, "series");
    json_begin_array(json, "end_ns");
    each_stretch(stretch, use) json_int(json, NULL, stretch->span.end - start);
    json_end_array(json);
    for (int i = 0; i < GPU_FIGURES; i++) {
        json_break_line(json);
        json_begin_array(json, gpu_figure_types[i].name);
        each_stretch(stretch, use) put_figure(json, NULL, gpu_mean(&stretch->sums, i));
        json_end_array(json);
    }
    json_break_line(json);
    json_begin_array(json, "lowered_by");
    each_stretch(stretch, use)
    {
        enum clock_cause cause = main_cause(stretch->sums.lowered_ns);
        json_string(json, NULL, cause == NO_CAUSE ? NULL : clock_cause_types[cause].name);
    }
    json_end_array(json);
    json_end_object(json);
}

static void put_gpu(struct json *json, const struct profile *profile, const struct gpu_use *use)
{
    const struct device_fields *device = gpu_use_device(profile, use);

    json_break_line(json);
    json_begin_object(json, NULL);
    json_string(json, "uuid", profile_text(profile, device->uuid));
    json_string(json, "name", profile_text(profile, device->name));
    json_bool(json, "simulated", gpu_use_is_simulated(profile, use));
    json_rounded(json, "readings", ceil(use->sums.readings));
    put_users(json, profile, use);
    put_figures(json, "mean", &use->sums, gpu_mean);
    put_figures(json, "peak", &use->sums, gpu_peak);
    json_break_line(json);
    json_begin_object(json, "lowered_by");
    for (int i = 0; i < CLOCK_CAUSES; i++)
        json_fixed(json, clock_cause_types[i].name, lowered_share(&use->sums, i), SHARE_DECIMALS);
    json_end_object(json);
    put_series(json, profile, use);
    json_end_object(json);
}

void put_gpus_json(struct json *json, const struct report *report)
{
    json_break_line(json);
    json_begin_array(json, "gpus");
    vec_each (use, &report->hardware)
        put_gpu(json, report->estimate.profile, use);
    json_end_array(json);
}

void put_bound_json(struct json *json, const struct report *report, const struct kernel_row *row)
{
    static const char *const names[COUNTED_FIGURES] = {
        [COUNTED_SM] = "sm_ratio",
        [COUNTED_TENSOR] = "tensor_ratio",
        [COUNTED_BANDWIDTH] = "bandwidth_ratio",
        [COUNTED_INSTRUCTIONS] = "instruction_ratio",
    };

    if (!report->bounds.is_wanted)
        return;

    struct kernel_bound bound = bound_of(&report->bounds, report->estimate.profile, row);
    json_begin_object(json, "counters");
    json_string(json, "bound_by", bound.verdict);
    json_string(json, "why_unknown", bound.why_unknown);
    for (int i = 0; i < COUNTED_FIGURES; i++)
        json_fixed(json, names[i], bound.figures[i], SHARE_DECIMALS);
    json_rounded(json, "measured_launches", bound.measured_launches);
    json_fixed(json, "measured_share", bound.measured_share, SHARE_DECIMALS);
    json_end_object(json);
}
