/* Records a process's GPU memory. */
#pragma once

#include "collector/capture/decode.h"
#include "collector/recorder/dictionary.h"

/* `time_ns` counts from the start of the recording. */
void memory_take(struct dictionary *dictionary, struct process *process, const struct event *event,
                 uint64_t time_ns);
