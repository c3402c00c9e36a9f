/* Writes PC samples into the recording. */
#pragma once

#include "collector/capture/decode.h"
#include "collector/recorder/dictionary.h"

/* `time_ns` is since the recording started. */
void pc_samples_take(struct dictionary *dictionary, struct process *process,
                     const struct event *event, uint64_t time_ns);
