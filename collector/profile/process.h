/* What a profiled process is known by: its labels, its rank and its PID. */
#pragma once

#include "collector/profile/profile.h"
#include "collector/util/units.h"

/* The label's value as a string id, or 0. */
uint32_t process_label(const struct profile *profile, uint32_t process, const char *name);

/* Adds a label, which comes before the process's measurements and may decide if they are kept. */
void process_add_label(struct profile *profile, uint32_t process, struct process_label label);

/* Call it for a new process. Under --split, it puts the process in the group that has no label. */
void process_begin(struct profile *profile, uint32_t process);

/* Call it after a file's last record. The rank in its name is of no use if several workers share
 * it. */
void processes_end_file(struct profile *profile);

static inline bool has_launched(const struct profiled_process *process)
{
    return process->counts.launches[false] + process->counts.launches[true] > 0;
}

/* When its file starts, by its host's clock, counted from the start of the earliest file. */
static inline int64_t process_start_ns(const struct profile *profile,
                                       const struct profiled_process *process)
{
    return (int64_t)MIN(process->started_unix_ns - profile->started_unix_ns, (uint64_t)FARTHEST_NS);
}

static inline struct span on_jobs_clock(const struct profile *profile, uint32_t process,
                                        struct span span)
{
    int64_t offset_ns = profile->processes.at[process].offset_ns;

    return (struct span){span.start + offset_ns, span.end + offset_ns};
}

/* "rank 3", or "PID 917" for a process without a rank. */
struct label process_title(const struct profile *profile, uint32_t process);
