#include "collector/views/rank_json.h"

#include <math.h>

#include "collector/profile/process.h"

static const char *text_or_null(const struct profile *profile, uint32_t string)
{
    return string ? profile_text(profile, string) : NULL;
}

static double known(double count)
{
    return count > 0 ? count : NAN;
}

void put_process_json(struct json *json, const struct profile *profile, uint32_t process)
{
    const struct profiled_process *own = &profile->processes.at[process];

    json_uint(json, "process", process);
    json_uint(json, "pid", own->pid);
    json_rounded(json, "rank", own->rank == NO_ID ? NAN : (double)own->rank);
}

static void put_rank(struct json *json, const struct profile *profile,
                     const struct job_verdict *job, size_t place)
{
    const struct rank *rank = &job->ranks->at[place];
    const struct profiled_process *process = &profile->processes.at[rank->use->process];
    char key[32];

    json_break_line(json);
    json_begin_object(json, NULL);
    put_process_json(json, profile, rank->use->process);
    json_string(json, "host",
                text_or_null(profile, process_label(profile, rank->use->process, "host")));
    json_bool(json, "late", is_late(&job->lateness, place));
    json_rounded(json, "step_ns", rank->use->steps ? mean_step_ns(rank->use) : NAN);
    for (int part = 0; part < RANK_PARTS; part++) {
        snprintf(key, sizeof key, "%s_ns", rank_part_names[part]);
        json_rounded(json, key, rank->parts[part] * rank_whole_ns(rank));
    }
    json_int(json, "clock_ahead_ns", process_start_ns(profile, process) - process->offset_ns);
    json_end_object(json);
}

static void put_job(struct json *json, const struct profile *profile, const struct job_verdict *job)
{
    json_break_line(json);
    json_begin_object(json, NULL);
    json_string(json, "verdict", verdict_names[job->lateness.verdict]);
    json_string(json, "summary", job->text);
    json_rounded(json, "step_ns", known(job->ranks->step_ns));
    json_rounded(json, "world_size", known((double)job->ranks->expected));
    json_bool(json, "waiting_known", job->ranks->is_waiting_known);
    json_begin_array(json, "ranks");
    for (size_t place = 0; place < job->ranks->count; place++)
        put_rank(json, profile, job, place);
    json_end_array(json);
    json_end_object(json);
}

static void put_collective(struct json *json, const struct profile *profile,
                           const struct collective_row *row)
{
    json_break_line(json);
    json_begin_object(json, NULL);
    json_string(json, "kind", profile_text(profile, row->collective.kind));
    json_string(json, "communicator", text_or_null(profile, row->collective.communicator));
    json_rounded(json, "members", known(row->collective.members));
    json_rounded(json, "bytes", known((double)row->collective.bytes));
    json_uint(json, "ranks", row->ranks);
    json_rounded(json, "calls", row->calls / row->ranks);
    json_rounded(json, "mean_ns", row->ns);
    json_rounded(json, "transfer_ns", row->transfer_ns);
    json_rounded(json, "waiting_ns", row->ns - row->transfer_ns);
    json_rounded(json, "bytes_per_second", algorithm_bandwidth(row));
    json_rounded(json, "bus_bytes_per_second", bus_bandwidth(profile, row));
    json_end_object(json);
}

void put_jobs_json(struct json *json, const struct report *report)
{
    json_break_line(json);
    json_begin_array(json, "jobs");
    vec_each (job, &report->jobs)
        put_job(json, report->estimate.profile, job);
    json_end_array(json);
    json_break_line(json);
    json_begin_array(json, "collectives");
    vec_each (row, &report->collectives)
        put_collective(json, report->estimate.profile, row);
    json_end_array(json);
}
