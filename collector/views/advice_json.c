#include "collector/views/advice_json.h"

#include "collector/profile/process.h"
#include "collector/profile/source.h"
#include "collector/timeline/slices.h"
#include "collector/views/rank_json.h"

void put_source_json(struct json *json, const struct profile *profile, uint32_t stack)
{
    struct symbol source = source_of(profile, stack);
    uint32_t range = range_of(profile, stack);

    json_string(json, "range", range ? profile_text(profile, range) : NULL);
    if (!source.line) {
        json_string(json, "source", NULL);
        return;
    }
    json_begin_object(json, "source");
    json_uint(json, "line", source.line);
    json_string(json, "file", profile_text(profile, source.file));
    json_string(json, "function", profile_text(profile, source.function));
    json_end_object(json);
}

static void put_streams(struct json *json, const struct timeline *timeline,
                        const struct concurrency *gpu)
{
    json_break_line(json);
    json_uint(json, "queues", gpu->queues);
    json_begin_array(json, "streams");
    vec_each (use, &gpu->streams) {
        const struct stream *stream = stream_at(timeline, use->stream);

        json_break_line(json);
        json_begin_object(json, NULL);
        json_uint(json, "stream", owned_at(&timeline->streams, use->stream)->number);
        json_string(json, "kind", stream_kind_name(stream->kind));
        json_int(json, "priority", stream->priority);
        json_uint(json, "operations", use->operations);
        json_rounded(json, "busy_ns", use->busy_ns);
        json_uint_array(json, "queues", use->queues.at, use->queues.count);
        json_end_object(json);
    }
    json_end_array(json);
}

static void put_gaps(struct json *json, const struct profile *profile,
                     const struct concurrency *gpu)
{
    json_break_line(json);
    json_begin_object(json, "idle_by_cause");
    for (int cause = 0; cause < GAP_CAUSES; cause++)
        json_rounded(json, gap_names[cause].id, gpu->gaps[cause].ns);
    json_end_object(json);
    json_break_line(json);
    json_begin_array(json, "longest_gaps");
    vec_each (gap, &gpu->longest) {
        json_break_line(json);
        json_begin_object(json, NULL);
        json_int(json, "start_ns", on_jobs_clock(profile, gpu->process, gap->span).start);
        json_rounded(json, "duration_ns", span_length(gap->span));
        json_string(json, "cause", gap_names[gap->cause].id);
        json_string(json, "host_was", gap_names[gap->cause].text);
        put_source_json(json, profile, gap->stack);
        json_end_object(json);
    }
    json_end_array(json);
}

static void put_gpu(struct json *json, const struct profile *profile, const struct concurrency *gpu)
{
    size_t levels = OVERLAP_LEVELS;

    json_break_line(json);
    json_begin_object(json, NULL);
    put_process_json(json, profile, gpu->process);
    json_uint(json, "device", gpu->device);
    json_int(json, "start_ns", on_jobs_clock(profile, gpu->process, gpu->extent).start);
    json_uint(json, "operations", gpu->operations);
    json_rounded(json, "busy_ns", gpu->busy_ns);
    json_rounded(json, "idle_ns", gpu->level_ns[0]);
    json_break_line(json);
    json_rounded(json, "kernel_ns", gpu->kernel_ns);
    json_rounded(json, "copy_ns", gpu->copy_ns);
    json_rounded(json, "copy_overlapped_ns", gpu->hidden_copy_ns);
    json_rounded(json, "nccl_ns", gpu->nccl_ns);
    json_rounded(json, "nccl_exposed_ns", gpu->exposed_nccl_ns);
    json_break_line(json);
    json_uint(json, "launch_delay_p50_ns", gpu->delay_p50_ns);
    json_uint(json, "launch_delay_p99_ns", gpu->delay_p99_ns);
    while (levels > 1 && !gpu->level_ns[levels - 1])
        levels--;
    json_begin_array(json, "overlap_ns");
    for (size_t level = 0; level < levels; level++)
        json_rounded(json, NULL, gpu->level_ns[level]);
    json_end_array(json);
    put_streams(json, &profile->timeline, gpu);
    put_gaps(json, profile, gpu);
    json_end_object(json);
}

static void put_finding(struct json *json, const struct profile *profile,
                        const struct finding *finding)
{
    char *gain = finding_gain(finding);

    json_break_line(json);
    json_begin_object(json, NULL);
    json_string(json, "id", finding->id);
    put_process_json(json, profile, finding->process);
    json_uint(json, "device", finding->device);
    json_string(json, "title", finding->title);
    json_string(json, "cause", finding->cause);
    json_string(json, "evidence", finding->evidence);
    json_begin_object(json, "figures");
    for (size_t i = 0; i < MOST_FIGURES && finding->figures[i].name; i++)
        json_significant(json, finding->figures[i].name, finding->figures[i].value, 15);
    json_end_object(json);
    json_string(json, "kernel", finding_kernel(profile, finding));
    put_source_json(json, profile, finding->culprit.stack);
    json_string(json, "cure", finding->cure);
    json_string(json, "gain", gain);
    json_rounded(json, "gain_ns", finding->gain_ns);
    json_fixed(json, "speedup", finding->speedup, 3);
    json_bool(json, "upper_limit", finding->is_upper_limit);
    json_uint(json, "repeats", finding->repeats);
    json_bool(json, "is_repeat", finding->is_repeat);
    json_end_object(json);
    free(gain);
}

void put_advice_json(struct json *json, const struct report *report)
{
    json_break_line(json);
    json_begin_array(json, "concurrency");
    vec_each (gpu, &report->gpus)
        put_gpu(json, report->estimate.profile, gpu);
    json_end_array(json);
    json_break_line(json);
    json_begin_array(json, "findings");
    vec_each (finding, &report->findings)
        put_finding(json, report->estimate.profile, finding);
    json_end_array(json);
    json_begin_array(json, "unexplained");
    vec_each (unknown, &report->unknowns) {
        json_break_line(json);
        json_begin_object(json, NULL);
        put_process_json(json, report->estimate.profile, unknown->process);
        json_string(json, "evidence", unknown->evidence);
        json_end_object(json);
    }
    json_end_array(json);
}
