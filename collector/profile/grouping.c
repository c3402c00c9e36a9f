#include "collector/profile/grouping.h"

#include <math.h>

#include "collector/profile/process.h"

#define LIKE_STEPS 0.05

/*
 * A rank that comes a second time is of another job, or of a later capture of this one. Processes
 * without ranks, such as an LLM server's workers, are one job if they are in one place and in step.
 */
struct job_key {
    uint32_t slurm_job, namespace;
    uint32_t pod, host; /* only without ranks */
    uint32_t has_ranks, occurrence;
};

static double step_ns_of(const struct profile *profile, uint32_t process)
{
    const struct step_series *steps = loop_steps(&profile->processes.at[process].loop);

    return steps ? steps->ns / steps->count : 0;
}

static struct job_key key_of(const struct profile *profile, uint32_t process)
{
    const struct profiled_process *own = &profile->processes.at[process];
    struct job_key key = {process_label(profile, process, "slurm_job"),
                          process_label(profile, process, "namespace"),
                          .has_ranks = own->rank != NO_ID};

    if (!key.has_ranks) {
        key.pod = process_label(profile, process, "pod");
        key.host = process_label(profile, process, "host");
    }
    return key;
}

static bool is_in_step(const struct profile *profile, const struct job *job, uint32_t process)
{
    double own_ns = step_ns_of(profile, process);

    return !job->processes.count ||
           (own_ns > 0 &&
            fabs(own_ns - step_ns_of(profile, job->processes.at[0])) <= LIKE_STEPS * own_ns);
}

static int compare_ranks(const void *left, const void *right, void *context)
{
    const struct profiled_process *processes = context;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

    return ORDER(processes[a].rank, processes[b].rank) ?: ORDER(processes[a].pid, processes[b].pid) ?: ORDER(a, b);
}

void jobs_find(struct profile *profile)
{
    struct jobs *jobs = &profile->jobs;
    struct table ids = {0}, occurrences = {.value_size = sizeof(uint32_t)};

    jobs->of_process = allocate(profile->processes.count, sizeof *jobs->of_process);
    for (uint32_t id = 0; id < profile->processes.count; id++) {
        const struct profiled_process *process = &profile->processes.at[id];

        jobs->of_process[id] = NO_ID;
        if (!process->kept || !has_launched(process))
            continue;

        struct job_key key = key_of(profile, id);
        uint32_t place[] = {key.slurm_job, key.namespace, process->rank}, job;
        if (key.has_ranks)
            key.occurrence = (*(uint32_t *)table_get(&occurrences, place, sizeof place))++;
        for (;; key.occurrence++) {
            job = table_intern(&ids, &key, sizeof key);
            if (job == jobs->count)
                vec_push(jobs, (struct job){0});
            if (key.has_ranks || is_in_step(profile, &jobs->at[job], id))
                break;
        }
        vec_push(&jobs->at[job].processes, id);
        jobs->of_process[id] = job;
    }
    vec_each (job, jobs)
        qsort_r(job->processes.at, job->processes.count, sizeof *job->processes.at, compare_ranks,
                profile->processes.at);
    table_free(&ids);
    table_free(&occurrences);
}
