#include "collector/views/advice_text.h"

#include "collector/profile/process.h"
#include "collector/profile/source.h"
#include "collector/timeline/slices.h"
#include "collector/util/escape.h"
#include "collector/views/pause_text.h"
#include "collector/views/rank_text.h"
#include "collector/views/text_parts.h"

enum {
    STREAMS_IN_BRIEF = 8,
    GPUS_IN_BRIEF = 4, /* of more, only the first is shown */
    UNKNOWNS_IN_BRIEF = 4,
};

static void put_share(FILE *out, const char *what, double ns, double whole_ns)
{
    fprintf(out, "%s%s (%.1f%%)", what, as_time(ns).text, percent_of(ns, whole_ns));
}

static void put_place(FILE *out, struct label owner, uint32_t device)
{
    if (device == NO_ID)
        fputs("the GPU", out);
    else
        fprintf(out, "GPU %u", device);
    fprintf(out, " in %s", owner.text);
}

static void put_source(FILE *out, const struct profile *profile, const char *before, uint32_t stack)
{
    char *label = source_label(profile, source_of(profile, stack));

    fputs(*label ? before : "", out);
    put_text(out, label);
    free(label);
}

static void put_levels(FILE *out, const struct concurrency *gpu)
{
    static const unsigned firsts[] = {0, 1, 2, 3, 4, 5, 9, 17, OVERLAP_LEVELS};

    fputs("  Operations at once:", out);
    for (size_t i = 0; i + 1 < COUNT_OF(firsts); i++) {
        double ns = 0;
        for (unsigned level = firsts[i]; level < firsts[i + 1]; level++)
            ns += gpu->level_ns[level];
        if (!ns)
            continue;
        fprintf(out, "  %u", firsts[i]);
        if (firsts[i + 1] == OVERLAP_LEVELS)
            fputc('+', out);
        else if (firsts[i + 1] > firsts[i] + 1)
            fprintf(out, "-%u", firsts[i + 1] - 1);
        fprintf(out, ": %.1f%%", percent_of(ns, span_length(gpu->extent)));
    }
    fputc('\n', out);
}

static void put_streams(FILE *out, const struct timeline *timeline, const struct concurrency *gpu,
                        bool all)
{
    size_t shown = all ? gpu->streams.count : MIN(gpu->streams.count, STREAMS_IN_BRIEF);

    fprintf(out, "  %6s %-14s %8s %11s %9s", "Stream", "Kind", "Priority", "Operations", "Busy");
    if (gpu->queues)
        fprintf(out, "  Hardware queues (%u in all)", gpu->queues);
    fputc('\n', out);
    for (const struct stream_use *use = gpu->streams.at; use < gpu->streams.at + shown; use++) {
        const struct stream *stream = stream_at(timeline, use->stream);

        fprintf(out, "  %6u %-14s %8d %11s %9s ", owned_at(&timeline->streams, use->stream)->number,
                stream_kind_name(stream->kind), stream->priority,
                as_count((double)use->operations).text, as_time(use->busy_ns).text);
        vec_each (queue, &use->queues)
            fprintf(out, " %u", *queue);
        fputc('\n', out);
    }
    if (shown < gpu->streams.count)
        fprintf(out, "  and %zu more streams, which --details lists\n", gpu->streams.count - shown);
}

static void put_gaps(FILE *out, const struct profile *profile, const struct concurrency *gpu)
{
    if (!gpu->longest.count)
        return;
    fputs("  Idle while the host was:\n", out);
    for (int cause = 0; cause < GAP_CAUSES; cause++)
        if (gpu->gaps[cause].ns)
            fprintf(out, "  %10s  %s\n", as_time(gpu->gaps[cause].ns).text, gap_names[cause].text);
    fputs("  Longest gaps:\n", out);
    vec_each (gap, &gpu->longest) {
        uint32_t range = range_of(profile, gap->stack);

        fprintf(out, "  %10s  at %.6f s, %s", as_time(span_length(gap->span)).text,
                (double)on_jobs_clock(profile, gpu->process, gap->span).start * 1e-9,
                gap_names[gap->cause].text);
        put_source(out, profile, gap->cause == GAP_SYNCHRONIZING ? " at " : ", before ",
                   gap->stack);
        fputs(range ? ", in range " : "", out);
        put_text(out, profile_text(profile, range));
        fputc('\n', out);
    }
}

void put_concurrency_text(FILE *out, const struct report *report,
                          const struct view_options *options)
{
    const struct estimate *estimate = &report->estimate;
    size_t shown = options->details || report->gpus.count <= GPUS_IN_BRIEF ? report->gpus.count : 1;

    for (size_t i = 0; i < shown; i++) {
        const struct concurrency *gpu = &report->gpus.at[i];
        double whole_ns = span_length(gpu->extent);

        fputc('\n', out);
        put_place(out, process_title(estimate->profile, gpu->process), gpu->device);
        put_share(out, ": busy ", gpu->busy_ns, whole_ns);
        put_share(out, ", idle ", gpu->level_ns[0], whole_ns);
        fputc('\n', out);
        put_levels(out, gpu);
        if (gpu->copy_ns) {
            fprintf(out, "  Copies: %s", as_time(gpu->copy_ns).text);
            put_share(out, ", overlapping kernels for ", gpu->hidden_copy_ns, gpu->copy_ns);
            fputc('\n', out);
        }
        if (gpu->nccl_ns) {
            fprintf(out, "  NCCL: %s", as_time(gpu->nccl_ns).text);
            put_share(out, ", not hidden by compute for ", gpu->exposed_nccl_ns, gpu->nccl_ns);
            fputc('\n', out);
        }
        fprintf(out, "  From launch to start: median %s, p99 %s\n",
                as_time((double)gpu->delay_p50_ns).text, as_time((double)gpu->delay_p99_ns).text);
        put_streams(out, &estimate->profile->timeline, gpu, options->details);
        put_gaps(out, estimate->profile, gpu);
    }
    if (shown < report->gpus.count)
        fprintf(out, "and %zu more GPUs, which --process picks and --details lists\n",
                report->gpus.count - shown);
}

void put_findings_in_brief(FILE *out, const struct report *report, const char *title)
{
    if (!report->findings.count)
        return;
    fputs("\nFindings, which `gputap advise ", out);
    put_text(out, title);
    fputs("` explains:\n", out);
    vec_each (finding, &report->findings) {
        if (finding->is_repeat)
            continue;

        char *gain = finding_gain(finding);
        fprintf(out, "  %s%s%s: %s\n", finding->id, report->jobs.count ? " in " : "",
                report->jobs.count ? finding_owners(report->estimate.profile, finding).text : "",
                finding->outcome ? finding->title : gain);
        free(gain);
    }
}

static void put_finding(FILE *out, const struct profile *profile, const struct finding *finding,
                        size_t number, const struct view_options *options)
{
    size_t columns = paragraph_columns(options->columns);
    const char *kernel = finding_kernel(profile, finding);
    char *gain = finding_gain(finding);

    fprintf(out, "\n%zu. %s [%s]\n   %-9s ", number, finding->title, finding->id, "Where");
    put_place(out, finding_owners(profile, finding), finding->device);
    put_source(out, profile, ", ", finding->culprit.stack);
    fputc('\n', out);
    if (kernel) {
        fprintf(out, "   %-9s ", "Kernel");
        put_kernel_name(out, kernel, options->full_names, 0);
    }
    put_paragraph(out, "Evidence", finding->evidence, columns);
    put_paragraph(out, "Cure", finding->cure, columns);
    put_paragraph(out, "Gain", gain, columns);
    free(gain);
}

static void put_unknowns(FILE *out, const struct report *report, const struct view_options *options)
{
    size_t shown =
        options->details ? report->unknowns.count : MIN(report->unknowns.count, UNKNOWNS_IN_BRIEF);

    for (size_t i = 0; i < shown; i++) {
        const struct unknown *unknown = &report->unknowns.at[i];

        fputs("\nNot known: what would keep ", out);
        put_place(out, process_title(report->estimate.profile, unknown->process), unknown->device);
        fputs(" busy\n", out);
        put_paragraph(out, "Evidence", unknown->evidence, paragraph_columns(options->columns));
    }
    if (shown < report->unknowns.count)
        fprintf(out, "and likewise for %zu more, which --details lists\n",
                report->unknowns.count - shown);
}

int view_advice(FILE *out, const struct report *report, const struct view_options *options)
{
    const struct profile *profile = report->estimate.profile;
    bool is_timeline = profile_has_flag(profile, PROCESS_TIMELINE);
    size_t number = 0;

    put_text(out, options->title);
    fprintf(out, ": %s of %s; kernels took %s\n", as_time((double)profile->duration_ns).text,
            is_timeline ? "timeline" : "samples", as_time(report->estimate.gpu_ns.value).text);
    put_notes(out, report);
    vec_each (finding, &report->findings)
        if (!finding->is_repeat)
            put_finding(out, profile, finding, ++number, options);
    if (report->uses.count && !report->findings.count)
        fputs("\nNo finding: none of the causes that gputap knows costs 5% of the time.\n", out);
    put_pauses_text(out, report, options);
    put_unknowns(out, report, options);
    put_ranks_text(out, report, options, true);
    put_collectives_text(out, report, options);
    if (!is_timeline)
        fputs(
            "\nSamples show what the host does while the GPU is idle, but not copies or streams.\n"
            "For those, capture a timeline: gputap record --timeline (-p PID | -- COMMAND)\n",
            out);
    put_concurrency_text(out, report, options);
    fputc('\n', out);
    put_losses(out, profile);
    return 0;
}
