#include <inttypes.h>

#include "collector/profile/source.h"
#include "collector/timeline/slices.h"
#include "collector/util/escape.h"
#include "collector/views/advice.h"

static void put_member(FILE *out, const char *name, const char *text)
{
    fprintf(out, ", \"%s\": ", name);
    if (text)
        put_json(out, text);
    else
        fputs("null", out);
}

static void put_source(FILE *out, const struct profile *profile, uint32_t stack)
{
    struct symbol source = source_of(profile, stack);
    uint32_t range = range_of(profile, stack);

    put_member(out, "range", range ? profile_text(profile, range) : NULL);
    if (!source.line) {
        put_member(out, "source", NULL);
        return;
    }
    fprintf(out, ", \"source\": {\"line\": %u", source.line);
    put_member(out, "file", profile_text(profile, source.file));
    put_member(out, "function", profile_text(profile, source.function));
    fputc('}', out);
}

static void put_streams(FILE *out, const struct timeline *timeline, const struct concurrency *gpu)
{
    fprintf(out, ",\n   \"queues\": %u, \"streams\": [", gpu->queues);
    vec_each (use, &gpu->streams) {
        const struct stream *stream = stream_at(timeline, use->stream);

        fprintf(
            out,
            "%s\n    {\"stream\": %u, \"kind\": \"%s\", \"priority\": %d, \"operations\": %" PRIu64
            ", \"busy_ns\": %.0f, \"queues\": [",
            use == gpu->streams.at ? "" : ",", owned_at(&timeline->streams, use->stream)->number,
            stream_kind_name(stream->kind), stream->priority, use->operations, use->busy_ns);
        vec_each (queue, &use->queues)
            fprintf(out, "%s%u", queue == use->queues.at ? "" : ", ", *queue);
        fputs("]}", out);
    }
    fputc(']', out);
}

static void put_gaps(FILE *out, const struct profile *profile, const struct concurrency *gpu)
{
    fputs(",\n   \"idle_by_cause\": {", out);
    for (int cause = 0; cause < GAP_CAUSES; cause++)
        fprintf(out, "%s\"%s\": %.0f", cause ? ", " : "", gap_names[cause].id, gpu->gaps[cause].ns);
    fputs("},\n   \"longest_gaps\": [", out);
    vec_each (gap, &gpu->longest) {
        fprintf(out, "%s\n    {\"start_ns\": %" PRId64 ", \"duration_ns\": %.0f",
                gap == gpu->longest.at ? "" : ",", gap->span.start, span_length(gap->span));
        put_member(out, "cause", gap_names[gap->cause].id);
        put_member(out, "host_was", gap_names[gap->cause].text);
        put_source(out, profile, gap->stack);
        fputc('}', out);
    }
    fputc(']', out);
}

static void put_gpu(FILE *out, const struct profile *profile, const struct concurrency *gpu)
{
    size_t levels = OVERLAP_LEVELS;

    fprintf(out,
            "{\"pid\": %u, \"device\": %u, \"start_ns\": %" PRId64 ", \"operations\": %" PRIu64
            ", \"busy_ns\": %.0f, \"idle_ns\": %.0f,\n"
            "   \"kernel_ns\": %.0f, \"copy_ns\": %.0f, \"copy_overlapped_ns\": %.0f, \"nccl_ns\": "
            "%.0f, \"nccl_exposed_ns\": %.0f,\n"
            "   \"launch_delay_p50_ns\": %" PRIu64 ", \"launch_delay_p99_ns\": %" PRIu64
            ", \"overlap_ns\": [",
            profile->processes.at[gpu->process].pid, gpu->device, gpu->extent.start,
            gpu->operations, gpu->busy_ns, gpu->level_ns[0], gpu->kernel_ns, gpu->copy_ns,
            gpu->hidden_copy_ns, gpu->nccl_ns, gpu->exposed_nccl_ns, gpu->delay_p50_ns,
            gpu->delay_p99_ns);
    while (levels > 1 && !gpu->level_ns[levels - 1])
        levels--;
    for (size_t level = 0; level < levels; level++)
        fprintf(out, "%s%.0f", level ? ", " : "", gpu->level_ns[level]);
    fputc(']', out);
    put_streams(out, &profile->timeline, gpu);
    put_gaps(out, profile, gpu);
    fputc('}', out);
}

static void put_finding(FILE *out, const struct profile *profile, const struct finding *finding)
{
    uint32_t variant = finding->culprit.variant;
    char *gain = finding_gain(finding);

    fprintf(out, "{\"id\": \"%s\", \"pid\": %u, \"device\": %u", finding->id,
            profile->processes.at[finding->process].pid, finding->device);
    put_member(out, "title", finding->title);
    put_member(out, "evidence", finding->evidence);
    fputs(", \"figures\": {", out);
    for (size_t i = 0; i < MOST_FIGURES && finding->figures[i].name; i++)
        fprintf(out, "%s\"%s\": %.15g", i ? ", " : "", finding->figures[i].name,
                finding->figures[i].value);
    fputc('}', out);
    put_member(out, "kernel",
               variant == NO_ID
                   ? NULL
                   : profile_kernel_name(profile, profile->variants.at[variant].fields.name));
    put_source(out, profile, finding->culprit.stack);
    put_member(out, "cure", finding->cure);
    put_member(out, "gain", gain);
    fprintf(out, ", \"gain_ns\": %.0f, \"speedup\": %.3f, \"upper_limit\": %s}", finding->gain_ns,
            finding->speedup, finding->is_upper_limit ? "true" : "false");
    free(gain);
}

void put_advice_json(FILE *out, const struct report *report)
{
    fputs(" \"concurrency\": [", out);
    vec_each (gpu, &report->gpus) {
        fputs(gpu == report->gpus.at ? "\n  " : ",\n  ", out);
        put_gpu(out, report->estimate.profile, gpu);
    }
    fputs("],\n \"findings\": [", out);
    vec_each (finding, &report->findings) {
        fputs(finding == report->findings.at ? "\n  " : ",\n  ", out);
        put_finding(out, report->estimate.profile, finding);
    }
    fputc(']', out);
}
