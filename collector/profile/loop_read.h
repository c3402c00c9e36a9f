/* Adds steps, ticks and host samples to a process's loop. */
#pragma once

#include "collector/profile/profile.h"
#include "collector/recording/fields.h"

void loop_read_steps(struct profile *profile, struct fields *fields);
void loop_read_host_sample(struct profile *profile, struct fields *fields);

/* `share` is the part of the tick that the filter keeps. */
void loop_add_tick(struct process_loop *loop, struct span tick, double share, bool has_launches,
                   bool is_disturbed);
void loop_add_launches(struct profile *profile, uint32_t stratum, double launches);
