#include "collector/views/incident_json.h"

#include <math.h>

#include "collector/advice/candidates.h"
#include "collector/profile/holders.h"
#include "collector/profile/locations.h"
#include "collector/profile/process.h"
#include "collector/views/advice_json.h"
#include "collector/views/rank_json.h"

/* Frees the rows. */
static void put_holders(struct json *json, const struct profile *profile, struct holder_rows rows)
{
    json_begin_array(json, "holders");
    vec_each (row, &rows) {
        char *label = holder_label(profile, row);

        json_break_line(json);
        json_begin_object(json, NULL);
        json_rounded(json, "bytes", row->bytes);
        json_string(json, "kind", holder_names[row->kind].id);
        json_string(json, "label", label);
        put_source_json(json, profile, row->stack);
        json_rounded(json, "blocks", row->blocks);
        json_rounded(json, "guessed_bytes", row->guessed_bytes);
        json_end_object(json);
        free(label);
    }
    json_end_array(json);
    vec_free(&rows);
}

static void put_level(struct json *json, struct memory_level level)
{
    json_rounded(json, "followed_bytes", level_bytes(level));
    json_rounded(json, "reserved_bytes", level.reserved_bytes ?: NAN);
    json_rounded(json, "allocated_bytes", level.reserved_bytes ? level.allocated_bytes : NAN);
}

static void put_series(struct json *json, const struct process_memory *memory, int64_t offset_ns)
{
    json_break_line(json);
    json_begin_object(json, "series");
    json_begin_array(json, "end_ns");
    vec_each (point, &memory->points)
        json_int(json, NULL, point->time_ns + offset_ns);
    json_end_array(json);
    json_begin_array(json, "bytes");
    vec_each (point, &memory->points)
        json_rounded(json, NULL, point->bytes);
    json_end_array(json);
    json_begin_array(json, "used_bytes");
    vec_each (point, &memory->points)
        json_rounded(json, NULL, point->used_bytes);
    json_end_array(json);
    json_end_object(json);
}

static void put_failure(struct json *json, const struct profile *profile,
                        const struct process_memory *memory, int64_t offset_ns)
{
    json_break_line(json);
    if (!memory->failures) {
        json_string(json, "failure", NULL);
        return;
    }
    json_begin_object(json, "failure");
    json_int(json, "time_ns", memory->failure.snapshot.time_ns + offset_ns);
    json_rounded(json, "request_bytes", memory->failure.bytes);
    put_source_json(json, profile, memory->failure.stack);
    put_level(json, memory->failure.snapshot.level);
    put_holders(json, profile, holders_at(profile, &memory->failure.snapshot, 0));
    json_end_object(json);
}

static void put_memory(struct json *json, const struct profile *profile, uint32_t process,
                       const struct process_memory *memory)
{
    double peak_bytes = memory_peak_bytes(profile, process, memory);
    int64_t offset_ns = profile->processes.at[process].offset_ns;

    json_break_line(json);
    json_begin_object(json, NULL);
    put_process_json(json, profile, process);
    json_uint(json, "device", memory->device);
    json_rounded(json, "peak_bytes", peak_bytes);
    put_level(json, memory->peak.level);
    json_rounded(json, "gpu_total_bytes", memory->gpu_total_bytes ?: NAN);
    json_rounded(json, "gpu_other_bytes", memory->gpu_total_bytes ? memory->others_bytes : NAN);
    json_uint(json, "retries", memory->retries);
    json_uint(json, "failures", memory->failures);
    put_holders(json, profile, holders_at(profile, &memory->peak, peak_bytes));
    put_failure(json, profile, memory, offset_ns);
    put_series(json, memory, offset_ns);
    json_end_object(json);
}

void put_memory_json(struct json *json, const struct profile *profile)
{
    json_break_line(json);
    json_begin_array(json, "memory");
    for (uint32_t id = 0; id < profile->processes.count; id++)
        vec_each (memory, &profile->processes.at[id].memories)
            put_memory(json, profile, id, memory);
    json_end_array(json);
}

/* Its frames as labels, the innermost first. */
static void put_stack(struct json *json, struct locations *locations, uint32_t process,
                      uint32_t stack)
{
    const struct ids *ids =
        locations_of(locations, &(struct path){process, 0, stack, NO_ID, .samples = 1});

    put_source_json(json, locations->profile, stack);
    json_begin_array(json, "stack");
    for (size_t i = ids->count;
         i-- > 0 && location_at(locations, ids->at[i])->kind != AT_PROCESS;) {
        char *label = location_label(locations, ids->at[i]);

        json_string(json, NULL, label);
        free(label);
    }
    json_end_array(json);
}

static void put_candidates(struct json *json, struct locations *locations,
                           const struct estimate *estimate, const struct pause *pause)
{
    struct ids order = candidates_in_order(estimate, pause);

    json_begin_array(json, "candidates");
    vec_each (index, &order) {
        const struct candidate_site *candidate = &pause->candidates.at[*index];

        json_break_line(json);
        json_begin_object(json, NULL);
        json_string(json, "kernel",
                    candidate->graph_id ? NULL
                                        : profile_kernel_name(estimate->profile, candidate->name));
        json_uint(json, "graph_id", candidate->graph_id);
        json_uint(json, "launches", candidate->launches);
        json_rounded(json, "usual_ns", candidate->usual_ns ?: NAN);
        json_bool(json, "has_started", candidate->has_started);
        put_stack(json, locations, pause->process, candidate->stack);
        json_end_object(json);
    }
    json_end_array(json);
    vec_free(&order);
}

static void put_threads(struct json *json, struct locations *locations, const struct pause *pause)
{
    json_begin_array(json, "threads");
    vec_each (thread, &pause->threads) {
        json_break_line(json);
        json_begin_object(json, NULL);
        json_uint(json, "tid", thread->tid);
        json_string(json, "name", profile_text(locations->profile, thread->name));
        json_string(json, "state", thread_state(thread));
        put_stack(json, locations, pause->process, thread->stack);
        json_end_object(json);
    }
    json_end_array(json);
}

void put_pauses_json(struct json *json, const struct report *report)
{
    const struct profile *profile = report->estimate.profile;
    struct locations locations;

    locations_init(&locations, profile, false);
    json_break_line(json);
    json_begin_array(json, "pauses");
    vec_each (shown, &report->pauses) {
        const struct pause *pause = *shown;

        json_break_line(json);
        json_begin_object(json, NULL);
        put_process_json(json, profile, pause->process);
        json_uint(json, "device", pause->device);
        json_int(json, "start_ns", on_jobs_clock(profile, pause->process, pause->span).start);
        json_rounded(json, "duration_ns", span_length(pause->span));
        json_bool(json, "busy", pause->flags & GPUTAP_PAUSE_IS_BUSY);
        json_bool(json, "stuck", is_stuck(pause));
        json_bool(json, "at_least", pause->flags & GPUTAP_PAUSE_IS_OLDER);
        json_bool(json, "ended", has_ended(pause));
        put_candidates(json, &locations, &report->estimate, pause);
        put_threads(json, &locations, pause);
        json_end_object(json);
    }
    json_end_array(json);
    locations_free(&locations);
}
