/* The report as JSON; docs/commands.md lists the fields. */
#include "collector/advice/stalls.h"
#include "collector/profile/process.h"
#include "collector/profile/timing.h"
#include "collector/util/demangle.h"
#include "collector/views/advice_json.h"
#include "collector/views/hardware_json.h"
#include "collector/views/incident_json.h"
#include "collector/views/rank_json.h"
#include "collector/views/step_json.h"
#include "collector/views/views.h"

enum {
    NODE_DIGITS = 10
};

static void put_gpu_time(struct json *json, struct interval gpu_ns)
{
    json_rounded(json, "gpu_ns", gpu_ns.value);
    json_rounded(json, "gpu_ns_low", interval_low(gpu_ns));
    json_rounded(json, "gpu_ns_high", interval_high(gpu_ns));
}

static void put_timing(struct json *json, const double timing_ns[TIMINGS], double gpu_ns)
{
    json_begin_object(json, "timing");
    for (int timing = 0; timing < TIMINGS; timing++)
        json_fixed(json, timing_name(timing), percent_of(timing_ns[timing], gpu_ns) / 100, 6);
    json_end_object(json);
}

static void put_occupancy(struct json *json, struct occupancy occupancy)
{
    json_begin_object(json, "occupancy");
    json_fixed(json, "share", occupancy.warps, 4);
    json_string(json, "limit", occupancy.limit);
    json_uint(json, "blocks", occupancy.blocks);
    json_significant(json, "waves", occupancy.waves, 6);
    if (occupancy.partition)
        json_uint(json, "partition_multiprocessors", occupancy.partition);
    json_end_object(json);
}

/* Opens the object of a stall or a hot spot, with the members that both have. */
static void begin_stall(struct json *json, double samples, struct stall_advice advice)
{
    json_break_line(json);
    json_begin_object(json, NULL);
    json_rounded(json, "samples", samples);
    json_string(json, "reason", advice.id);
    json_string(json, "meaning", advice.meaning);
}

static void put_pc_profile(struct json *json, const struct profile *profile,
                           const struct pc_profile *pc_profile)
{
    json_rounded(json, "pc_samples", pc_profile->samples);
    json_begin_array(json, "stalls");
    vec_each (stall, &pc_profile->stalls) {
        struct stall_advice advice = stall_advice(profile_text(profile, stall->reason));

        begin_stall(json, stall->samples, advice);
        json_string(json, "cure",
                    stall_cure(advice, profile_kernel_name(profile, pc_profile->function),
                               stall == pc_profile->stalls.at));
        json_end_object(json);
    }
    json_end_array(json);
    json_begin_array(json, "hot_spots");
    for (size_t i = 0; i < MIN(pc_profile->spots.count, MOST_HOT_SPOTS); i++) {
        const struct hot_spot *spot = &pc_profile->spots.at[i];

        begin_stall(json, spot->samples, stall_advice(profile_text(profile, spot->top.reason)));
        if (spot->line) {
            json_uint(json, "line", spot->line);
            json_string(json, "file", profile_text(profile, spot->file));
        } else {
            json_uint(json, "offset", spot->offset);
        }
        json_end_object(json);
    }
    json_end_array(json);
}

static void put_kernel(struct json *json, const struct report *report, const struct kernel_row *row)
{
    const struct estimate *estimate = &report->estimate;
    const struct pc_profile *pc_profile =
        pc_profile_of(&estimate->pc_profiles, estimate->profile, row->name);
    char *short_name = shorten(row->name);

    json_break_line(json);
    json_begin_object(json, NULL);
    json_string(json, "name", row->name);
    json_string(json, "short_name", short_name);
    put_group_json(json, estimate->profile, row->group);
    json_rounded(json, "launches", row_launches(row));
    json_rounded(json, "eager_launches", row->eager_launches);
    json_rounded(json, "graph_launches", row->graph_launches);
    json_bool(json, "launches_exact", !row->is_count_estimated);
    json_uint(json, "samples", row->samples);
    json_bool(json, "timed", row->is_timed);
    put_gpu_time(json, row->gpu_ns);
    json_fixed(json, "share", percent_of(row->gpu_ns.value, estimate->whole_ns) / 100, 6);
    put_timing(json, row->timing_ns, row->gpu_ns.value);
    json_rounded(json, "mean_ns", row->mean_ns.value);
    json_uint(json, "p50_ns", row->p50_ns);
    json_uint(json, "p99_ns", row->p99_ns);
    json_uint_array(json, "devices", row->devices.at, row->devices.count);
    json_uint_array(json, "streams", row->streams.at, row->streams.count);
    if (row->variant) {
        json_uint_array(json, "grid", row->variant->grid, 3);
        json_uint_array(json, "block", row->variant->block, 3);
        json_uint(json, "registers", row->variant->registers);
        json_uint(json, "shared_bytes", row->variant->shared_bytes);
    }
    if (row->occupancy.blocks)
        put_occupancy(json, row->occupancy);
    put_bound_json(json, report, row);
    if (pc_profile)
        put_pc_profile(json, estimate->profile, pc_profile);
    json_end_object(json);
    free(short_name);
}

static void put_graph(struct json *json, const struct profile *profile,
                      const struct graph_row *graph)
{
    json_break_line(json);
    json_begin_object(json, NULL);
    put_process_json(json, profile, graph->process);
    json_uint(json, "graph_id", graph->graph_id);
    json_rounded(json, "launches", graph->launches);
    json_uint(json, "samples", graph->samples);
    put_gpu_time(json, graph->gpu_ns);
    json_significant(json, "nodes", graph->nodes, NODE_DIGITS);
    json_bool(json, "captured", profile_capture(profile, graph->process, graph->graph_id));
    json_begin_array(json, "kernels");
    vec_each (part, &graph->kernels) {
        json_break_line(json);
        json_begin_object(json, NULL);
        json_string(json, "name", part->name);
        json_significant(json, "nodes", part->nodes, NODE_DIGITS);
        put_gpu_time(json, part->gpu_ns);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static const char *ending_of(const struct profiled_process *process)
{
    if (process->flags & PROCESS_ENDED_ABRUPTLY)
        return process->flags & PROCESS_SKIPPED_EXIT ? "exit" : "signal";
    return process->flags & GPUTAP_EXITING ? "exit" : NULL;
}

static void put_process(struct json *json, const struct report *report,
                        const struct profiled_process *process)
{
    const struct profile *profile = report->estimate.profile;
    struct process_tracing tracing = timing_of_process(profile, process);

    json_break_line(json);
    json_begin_object(json, NULL);
    put_process_json(json, profile, (uint32_t)(process - profile->processes.at));
    json_string(json, "name", profile_text(profile, process->name));
    put_group_json(json, profile, process->group);
    json_begin_object(json, "labels");
    for (uint32_t i = 0; i < process->label_count; i++)
        json_string(json, profile_text(profile, process->labels[i].name),
                    profile_text(profile, process->labels[i].value));
    json_end_object(json);
    json_bool(json, "launched", has_launched(process));
    json_string(json, "ended", ending_of(process));
    json_bool(json, "ended_abruptly", process->flags & PROCESS_ENDED_ABRUPTLY);
    json_uint(json, "cupti_version", process->cupti_version);
    json_bool(json, "continuous_tracing", process->flags & GPUTAP_CONTINUOUS);
    json_string(json, "tracing",
                process->flags & PROCESS_IMPORTED ? "torch.profiler"
                                                  : tracing_mode_name(tracing.mode));
    json_string(json, "tracing_note", tracing.note);
    json_uint(json, "visit_leak_bytes", process->leaked_bytes);
    json_uint(json, "visit_leak_limit_bytes", process->leak_limit_bytes);
    json_string(json, "off",
                process->off_reason ? profile_text(profile, process->off_reason) : NULL);
    put_steps_json(json, report, (uint32_t)(process - profile->processes.at));
    json_end_object(json);
}

/* `expected`, unless it is NULL, is listed even if the recording is too old to have it. */
static void put_amounts(struct json *json, const char *key, const struct table *amounts,
                        const char *expected)
{
    json_break_line(json);
    json_begin_object(json, key);
    table_each (id, amounts)
        json_uint(json, table_key(amounts, id), *(const uint64_t *)table_value(amounts, id));
    if (expected && table_find(amounts, expected, strlen(expected)) == NO_ID)
        json_uint(json, expected, 0);
    json_end_object(json);
}

static void put_summary(struct json *json, const struct estimate *estimate)
{
    const struct profile *profile = estimate->profile;

    json_break_line(json);
    json_bool(json, "simulated", profile_has_flag(profile, GPUTAP_SIMULATED));
    json_bool(json, "weighted", !profile_has_flag(profile, PROCESS_UNWEIGHTED));
    json_bool(json, "complete", profile->ended);
    if (profile->exit.is_known) {
        json_uint(json, "exit_status", profile->exit.code);
        json_uint(json, "exit_signal", profile->exit.signal);
    }
    json_break_line(json);
    json_uint(json, "started_unix_ns", profile->started_unix_ns);
    json_uint(json, "duration_ns", profile->duration_ns);
    json_break_line(json);
    json_rounded(json, "launches", estimate->launches);
    json_uint(json, "samples", estimate->samples);
    put_gpu_time(json, estimate->gpu_ns);
    json_bool(json, "at_least", estimate->is_at_least);
    json_break_line(json);
    put_timing(json, estimate->timing_ns, estimate->gpu_ns.value);

    char *timed_by = timing_describe(estimate);
    json_string(json, "timed_by", timed_by);
    free(timed_by);
    if (profile->pc_factor) {
        json_break_line(json);
        json_uint(json, "pc_sampling_factor", profile->pc_factor);
    }
}

static void begin_list(struct json *json, const char *key)
{
    json_break_line(json);
    json_begin_array(json, key);
}

int view_json(FILE *out, const struct report *report, const struct view_options *options)
{
    const struct estimate *estimate = &report->estimate;
    const struct profile *profile = estimate->profile;
    struct json *json = json_new(out);

    json_begin_object(json, NULL);
    json_string(json, "recording", options->title);
    put_summary(json, estimate);
    json_rounded(json, "whole_gpu_ns", estimate->whole_ns);

    begin_list(json, "processes");
    vec_each (process, &profile->processes)
        if (process->kept)
            put_process(json, report, process);
    json_end_array(json);

    begin_list(json, "missed_processes");
    vec_each (missed, &profile->missed) {
        json_begin_object(json, NULL);
        json_uint(json, "pid", missed->pid);
        json_string(json, "name", profile_text(profile, missed->name));
        json_end_object(json);
    }
    json_end_array(json);

    begin_list(json, "kernels");
    vec_each (row, &estimate->kernels)
        put_kernel(json, report, row);
    json_end_array(json);

    begin_list(json, "graphs");
    vec_each (graph, &estimate->graphs)
        put_graph(json, profile, graph);
    json_end_array(json);

    put_jobs_json(json, report);
    put_gpus_json(json, report);
    put_breakdown_json(json, report);
    put_memory_json(json, profile);
    put_pauses_json(json, report);
    put_amounts(json, "lost", &profile->losses, NULL);
    put_amounts(json, "counters", &profile->counters, "visits");

    begin_list(json, "notes");
    vec_each (note, &report->notes) {
        json_break_line(json);
        json_string(json, NULL, *note);
    }
    json_end_array(json);

    put_advice_json(json, report);
    json_end_object(json);
    json_end_line(json);
    json_free(json);
    return 0;
}
