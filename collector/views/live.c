#include "collector/views/live.h"

#include "collector/util/escape.h"
#include "collector/views/hardware_text.h"
#include "collector/views/pause_text.h"
#include "collector/views/text_parts.h"

enum {
    NAME_COLUMNS = 15
};

struct usage {
    double gpu_ns, launches;
};

/* A process's ticks do not line up with the period, so rates go by the time that they cover. */
static double seconds_of(const struct profile *profile, uint32_t process, double period)
{
    double covered = profile->processes.at[process].counts.seconds;
    return covered > 0 ? covered : period;
}

static int put_usage(FILE *out, const struct profile *profile, uint32_t id, struct usage usage,
                     double period)
{
    const struct profiled_process *process = &profile->processes.at[id];
    double seconds = seconds_of(profile, id, period);
    int used = fprintf(out, "%8u ", process->pid) + NAME_COLUMNS;

    put_text_fitted(out, profile_text(profile, process->name), NAME_COLUMNS, true);
    return used + fprintf(out, " %6.1f%% %11s", percent_of(usage.gpu_ns, seconds * 1e9),
                          as_count(usage.launches / seconds).text);
}

static void put_processes(FILE *out, const struct estimate *estimate, double period)
{
    const struct profile *profile = estimate->profile;
    struct usage *usages = allocate(profile->processes.count, sizeof *usages);
    size_t lines = 0;

    vec_each (row, &estimate->kernels) {
        usages[row->process].gpu_ns += row->gpu_ns.value;
        usages[row->process].launches += row_launches(row);
    }
    for (uint32_t id = 0; id < profile->processes.count; id++) {
        if (!profile->processes.at[id].counts.seconds)
            continue;
        put_usage(out, profile, id, usages[id], period);
        fprintf(out, " %8s  (all kernels)\n", "");
        lines++;
    }
    if (!lines)
        fputs("Waiting for a process that uses CUDA and has libgputap.so.\n", out);
    free(usages);
}

void view_live(FILE *out, const struct report *report, double seconds,
               const struct view_options *options)
{
    const struct estimate *estimate = &report->estimate;

    char clock[16];
    struct tm local;
    size_t lines = 0;

    strftime(clock, sizeof clock, "%H:%M:%S", localtime_r(&(time_t){time(NULL)}, &local));
    fprintf(out, "gputap top, %s. ", clock);
    put_losses(out, estimate->profile);
    put_notes(out, report);
    put_present_hangs(out, estimate);
    put_gpus_text(out, report, options);
    fputs(report->hardware.count ? "\n" : "", out);
    fprintf(out, "%8s %-*s %7s %11s %8s  %s\n", "PID", NAME_COLUMNS, "Process", "GPU", "Launches/s",
            "Mean", "Kernel");

    put_processes(out, estimate, seconds);
    vec_each (row, &estimate->kernels) {
        if (row_launches(row) <= 0)
            continue;
        if (options->rows && lines++ >= options->rows)
            break;

        int used = put_usage(out, estimate->profile, row->process,
                             (struct usage){row->gpu_ns.value, row_launches(row)}, seconds);
        used += fprintf(out, " %8s  ", row->is_timed ? as_time(row->mean_ns.value).text : "-");
        put_kernel_name(out, row->name, options->full_names,
                        options->columns ? MAX(options->columns, (size_t)used + 10) - (size_t)used
                                         : 0);
    }
}
