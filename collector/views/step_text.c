#include "collector/views/step_text.h"

#include "collector/advice/idle.h"
#include "collector/profile/process.h"
#include "collector/profile/source.h"
#include "collector/util/escape.h"
#include "collector/views/text_parts.h"

enum {
    PROCESSES_IN_SUMMARY = 2,
    TOP_IN_SUMMARY = 3,
    KERNEL_COLUMNS = 70,
};

#define WORTH_SHOWING 0.005     /* of the GPU time */
#define IDLE_WORTH_SHOWING 0.02 /* this and the next are of the time observed */
#define IDLE_WORTH_NAMING 0.05

static void put_label(FILE *out, const char *label)
{
    fprintf(out, "%-9s", label);
}

static void put_step(FILE *out, const struct utilization *use)
{
    double mean_ns = mean_step_ns(use);

    put_label(out, "Step");
    fprintf(out, "%s, %.*f a second; p50 %s, p99 %s; %s%s step%s", as_time(mean_ns).text,
            mean_ns > 1e9 ? 3 : mean_ns > 1e7, 1e9 / MAX(mean_ns, 1),
            as_time(step_quantile(use->steps, 0.5)).text,
            as_time(step_quantile(use->steps, 0.99)).text, use->is_counted_by_time ? "about " : "",
            as_count(use->step_count).text, use->step_count == 1 ? "" : "s");
    if (use->warm_up_ns > 0)
        fprintf(out, "; the first %s were warm-up", as_time(use->warm_up_ns).text);
    fputc('\n', out);
    if (!use->is_idle_known)
        return;
    put_label(out, "");
    for (enum phase phase = 0; phase < PHASES; phase++)
        if (use->phase_ns[phase] >= WORTH_SHOWING * use->gpu_ns && use->gpu_ns > 0)
            fprintf(out, "%s %s, ",
                    phase == PHASE_OTHER && use->phase_ns[phase] == use->gpu_ns
                        ? "busy"
                        : phase_names[phase],
                    as_time(step_phase_ns(use, phase)).text);
    fprintf(out, "idle %s\n", as_time(mean_ns - step_busy_ns(use)).text);
}

static void put_source_label(FILE *out, const struct profile *profile, struct symbol source)
{
    char *label = source_label(profile, source);

    put_text(out, *label ? label : "an unknown line");
    free(label);
}

static void put_idle(FILE *out, const struct profile *profile, const struct utilization *use)
{
    struct hot_lines lines = hot_lines_of(profile, &use->idle_paths);

    put_label(out, "Idle");
    if (use->is_idle_known)
        fprintf(out, "%.1f%% of the time", 100 * idle_share(use));
    else
        fputs("not known, since some kernels are left out or were never timed", out);
    if (use->is_idle_known && lines.count && lines.at[0].source.line &&
        lines.at[0].ns >= IDLE_WORTH_NAMING * use->observed_ns) {
        fputs(", most of all with the host in ", out);
        put_source_label(out, profile, lines.at[0].source);
    }
    fputc('\n', out);
    vec_free(&lines);
}

static void put_module_name(FILE *out, const struct profile *profile, const struct module_row *row)
{
    put_group(out, profile, row->group);
    put_text(out, *row->path ? row->path : row->class_name);
    fputs(*row->path ? "" : " itself", out);
}

static void put_top(FILE *out, const struct report *report)
{
    const struct estimate *estimate = &report->estimate;
    const struct breakdown *breakdown = &report->breakdown;

    for (size_t i = 0, count = MIN(breakdown->modules.count, TOP_IN_SUMMARY); i < count; i++) {
        const struct module_row *row = &breakdown->modules.at[i];

        if (!i)
            put_label(out, "Modules");
        put_module_name(out, report->estimate.profile, row);
        fprintf(out, " %.1f%%%s",
                percent_of(row->forward_ns + row->backward_ns, estimate->whole_ns),
                i + 1 < count ? ", " : "\n");
    }
    for (size_t i = 0; i < MIN(estimate->kernels.count, TOP_IN_SUMMARY); i++) {
        put_label(out, i ? "" : "Kernels");
        fprintf(out, "%4.1f%% ",
                percent_of(estimate->kernels.at[i].gpu_ns.value, estimate->whole_ns));
        put_group(out, estimate->profile, estimate->kernels.at[i].group);
        put_kernel_name(out, estimate->kernels.at[i].name, false, KERNEL_COLUMNS);
    }
}

static void put_top_finding(FILE *out, const struct report *report)
{
    const struct profile *profile = report->estimate.profile;
    const struct finding *finding = report->findings.at;

    if (!report->findings.count) {
        put_label(out, "Finding");
        fputs(report->unknowns.count ? "none, and what keeps the GPU idle is not known\n"
                                     : "none\n",
              out);
        return;
    }

    struct symbol source = source_of(profile, finding->culprit.stack);
    char *gain = finding_gain(finding);
    put_label(out, "Finding");
    fprintf(out, "%s [%s]", finding->title, finding->id);
    if (report->jobs.count)
        fprintf(out, ": %s", finding_owners(profile, finding).text);
    if (source.line) {
        fputs(", in ", out);
        put_source_label(out, profile, source);
    }
    fprintf(out, "\n%8s", "");
    if (finding->outcome)
        put_wrapped(out, finding->evidence, 8, paragraph_columns(0));
    else
        fprintf(out, " Cured, it would be %s\n", gain);
    free(gain);
}

static void put_process(FILE *out, const struct report *report, const struct utilization *use)
{
    if (report->uses.count > 1)
        fprintf(out, "%s\n", process_title(report->estimate.profile, use->process).text);
    if (use->steps)
        put_step(out, use);
    else
        fputs("Step     no loop was found\n", out);
    put_idle(out, report->estimate.profile, use);
}

/*
 * The processes that are shown one by one. Of a job's ranks that is one: the late one, if any is.
 */
static const struct utilization *shown_use(const struct report *report, size_t index)
{
    const struct job_verdict *job = report->jobs.at;

    if (report->jobs.count != 1 || job->ranks->count < report->uses.count)
        return index < MIN(report->uses.count, PROCESSES_IN_SUMMARY) ? &report->uses.at[index]
                                                                     : NULL;
    return index ? NULL
                 : job->ranks->at[job->lateness.late.count ? job->lateness.late.at[0] : 0].use;
}

void put_summary_text(FILE *out, const struct report *report)
{
    size_t shown = 0;

    if (!report->uses.count)
        return;
    fputc('\n', out);
    for (; shown_use(report, shown); shown++)
        put_process(out, report, shown_use(report, shown));
    if (shown == PROCESSES_IN_SUMMARY && report->uses.count > shown)
        fprintf(out, "and %zu more processes, which --process picks\n", report->uses.count - shown);
    put_top(out, report);
    put_top_finding(out, report);
}

static void put_modules(FILE *out, const struct report *report, const struct view_options *options)
{
    const struct breakdown *breakdown = &report->breakdown;

    if (breakdown->modules.count)
        fprintf(out, "\n%6s %9s %9s  %s\n", "Share", "Forward", "Backward",
                "Module, with its children");
    for (size_t i = 0; i < rows_to_show(breakdown->modules.count, options); i++) {
        const struct module_row *row = &breakdown->modules.at[i];

        fprintf(out, "%5.1f%% %9s %9s  ",
                percent_of(row->forward_ns + row->backward_ns, report->estimate.whole_ns),
                as_time(row->forward_ns).text,
                row->backward_ns > 0 ? as_time(row->backward_ns).text : "-");
        put_module_name(out, report->estimate.profile, row);
        fputs(*row->path ? ": " : "", out);
        put_text(out, *row->path ? row->class_name : "");
        fputc('\n', out);
    }
    put_rest(out, breakdown->modules.count, options);
}

static void put_named(FILE *out, const struct report *report, const struct named_rows *rows,
                      const char *title, const struct view_options *options)
{
    if (rows->count)
        fprintf(out, "\n%6s %9s %11s  %s\n", "Share", "GPU time", "Launches", title);
    for (size_t i = 0; i < rows_to_show(rows->count, options); i++) {
        fprintf(out, "%5.1f%% %9s %11s  ",
                percent_of(rows->at[i].gpu_ns, report->estimate.whole_ns),
                as_time(rows->at[i].gpu_ns).text, as_count(rows->at[i].launches).text);
        put_group(out, report->estimate.profile, rows->at[i].group);
        put_text(out, rows->at[i].name);
        fputc('\n', out);
    }
    put_rest(out, rows->count, options);
}

static void put_idle_lines(FILE *out, const struct profile *profile, const struct utilization *use,
                           const struct view_options *options)
{
    struct hot_lines lines = hot_lines_of(profile, &use->idle_paths);

    while (lines.count && lines.at[lines.count - 1].ns < IDLE_WORTH_SHOWING * use->observed_ns)
        lines.count--;
    if (lines.count) {
        fprintf(out, "\n%6s %9s  Host line while the GPU of %s was idle", "Share", "Idle",
                process_title(profile, use->process).text);
        if (!is_imported(profile, use->process))
            fprintf(out, ", from %s samples", as_count(use->idle_samples).text);
        fputc('\n', out);
    }
    for (size_t i = 0; i < rows_to_show(lines.count, options); i++) {
        fprintf(out, "%5.1f%% %9s  ", percent_of(lines.at[i].ns, use->observed_ns),
                as_time(lines.at[i].ns).text);
        put_source_label(out, profile, lines.at[i].source);
        fputc('\n', out);
    }
    put_rest(out, lines.count, options);
    vec_free(&lines);
}

void put_breakdown_text(FILE *out, const struct report *report, const struct view_options *options)
{
    put_modules(out, report, options);
    put_named(out, report, &report->breakdown.operators, "Operator", options);
    put_named(out, report, &report->breakdown.ranges, "Range, with those inside it", options);
    for (size_t i = 0; options->details ? i < report->uses.count : !!shown_use(report, i); i++)
        put_idle_lines(out, report->estimate.profile,
                       options->details ? &report->uses.at[i] : shown_use(report, i), options);
}
