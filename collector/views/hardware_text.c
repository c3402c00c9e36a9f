#include "collector/views/hardware_text.h"

#include <math.h>

#include "collector/profile/process.h"
#include "collector/views/text_parts.h"

#define ROW "%5s %5s %6s %9s %11s %9s %10s %4s  "
#define BOUND_FIGURES "%6s %12s %9s %4s %8s  "

enum {
    LINES_AROUND_ROWS = 4
};

/* "690/700", or as much of that as is known. */
static struct label as_part(double part, double whole, double unit, int decimals)
{
    struct label label = {"-"};

    if (!isnan(part + whole))
        snprintf(label.text, sizeof label.text, "%.*f/%.0f", decimals, part / unit, whole / unit);
    else if (!isnan(part))
        snprintf(label.text, sizeof label.text, "%.*f", decimals, part / unit);
    return label;
}

static void put_gpu(FILE *out, const struct profile *profile, const struct gpu_use *use)
{
    const struct gpu_sums *sums = &use->sums;
    enum clock_cause cause = main_cause(sums->lowered_ns);
    double processes = gpu_peak(sums, GPU_PROCESSES);

    fprintf(out, ROW "GPU %u in %s", as_percent(gpu_mean(sums, GPU_BUSY)).text,
            as_percent(gpu_mean(sums, GPU_SM)).text, as_percent(gpu_mean(sums, GPU_TENSOR)).text,
            as_percent(gpu_mean(sums, GPU_BANDWIDTH)).text,
            as_part(gpu_peak(sums, GPU_MEMORY_USED), gpu_peak(sums, GPU_MEMORY_TOTAL), 1e9, 1).text,
            as_part(gpu_mean(sums, GPU_POWER), gpu_mean(sums, GPU_POWER_LIMIT), 1, 0).text,
            as_part(gpu_mean(sums, GPU_SM_CLOCK), gpu_peak(sums, GPU_MAX_SM_CLOCK), 1e6, 0).text,
            as_part(gpu_peak(sums, GPU_TEMPERATURE), NAN, 1, 0).text, use->users.at[0].device,
            process_title(profile, use->users.at[0].process).text);
    if (processes > 1)
        fprintf(out, ", one of %.0f processes", processes);
    if (cause != NO_CAUSE)
        fprintf(out, "; slowed by %s for %.0f%% of the time", clock_cause_types[cause].words,
                percent_of(sums->lowered_ns[cause], sums->reasons_known_ns));
    fputc('\n', out);
}

void put_gpus_text(FILE *out, const struct report *report, const struct view_options *options)
{
    const struct profile *profile = report->estimate.profile;
    const struct gpu_uses *uses = &report->hardware;
    bool is_simulated = false;

    if (!uses->count)
        return;
    vec_each (use, uses)
        is_simulated |= gpu_use_is_simulated(profile, use);
    fprintf(out, "\nThe whole GPU, with every process on it, from %sNVML:\n",
            is_simulated ? "a simulated " : "");
    fprintf(out, ROW "GPU\n", "Busy", "SM", "Tensor", "Bandwidth", "Peak GB", "Watts", "Clock MHz",
            "  °C");
    for (size_t i = 0; i < rows_to_show(uses->count, options); i++)
        put_gpu(out, profile, &uses->at[i]);
    put_rest(out, uses->count, options);
}

/* A row may be too wide for the terminal. */
size_t gpus_text_lines(const struct report *report, const struct view_options *options)
{
    size_t count = report->hardware.count;

    return count ? LINES_AROUND_ROWS + 1 + 2 * rows_to_show(count, options) : 0;
}

static void put_bound(FILE *out, const struct report *report, const struct kernel_row *row,
                      const struct view_options *options)
{
    const struct profile *profile = report->estimate.profile;
    struct kernel_bound bound = bound_of(&report->bounds, profile, row);
    const double *figures = bound.figures;
    int used = fprintf(out, "%5.1f%% %-8s ",
                       percent_of(row->gpu_ns.value, report->estimate.whole_ns), bound.verdict);

    if (bound.why_unknown)
        used += fprintf(out, "%-43s  ", bound.why_unknown);
    else
        used +=
            fprintf(out, BOUND_FIGURES, as_percent(figures[COUNTED_TENSOR]).text,
                    as_percent(figures[COUNTED_INSTRUCTIONS]).text,
                    as_percent(figures[COUNTED_BANDWIDTH]).text,
                    as_percent(figures[COUNTED_SM]).text, as_percent(bound.measured_share).text);
    used += put_group(out, profile, row->group);
    put_kernel_name(out, row->name, options->full_names, room_after(used, options));
}

void put_bounds_text(FILE *out, const struct report *report, const struct view_options *options)
{
    const struct estimate *estimate = &report->estimate;

    if (!report->bounds.has_samples || !estimate->kernels.count)
        return;
    fprintf(out, "\nUse of the GPU's peak while each kernel ran alone, from %s counters:\n",
            profile_has_flag(estimate->profile, GPUTAP_SIMULATED) ? "simulated" : "its");
    fprintf(out, "%6s %-8s " BOUND_FIGURES "Kernel\n", "Share", "Bound by", "Tensor",
            "Instructions", "Bandwidth", "SM", "Measured");
    for (size_t i = 0; i < rows_to_show(estimate->kernels.count, options); i++)
        put_bound(out, report, &estimate->kernels.at[i], options);
    put_rest(out, estimate->kernels.count, options);
    fputs("Any process on the GPU that was not profiled is in these figures too.\n", out);
}
