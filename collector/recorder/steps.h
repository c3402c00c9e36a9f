/* Writes steps, censuses and host samples (see <gputap/steps.h>) into the recording. */
#pragma once

#include "collector/recorder/stacks.h"

/* `most_steps` is 0 for no limit. Later steps of one anchor are left out. */
void steps_take(struct dictionary *dictionary, struct process *process, const struct event *event,
                uint64_t started_ns, uint64_t most_steps);
void steps_take_census(struct dictionary *dictionary, struct process *process,
                       const struct event *event);

/* `time_ns` is since the recording started. */
void steps_take_host_sample(struct dictionary *dictionary, struct process *process,
                            const struct event *event, uint64_t time_ns, uint32_t stack);
