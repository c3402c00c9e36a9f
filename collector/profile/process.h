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

/* "rank 3", or "PID 917" for a process without a rank. */
struct label process_title(const struct profile *profile, uint32_t process);
