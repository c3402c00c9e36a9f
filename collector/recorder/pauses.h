/* Records a process's pauses, each with the threads that were sent just before it. */
#pragma once

#include "collector/capture/decode.h"
#include "collector/recorder/dictionary.h"

void pauses_take_thread(struct dictionary *dictionary, struct process *process,
                        const struct event *event, uint32_t stack);

/* `time_ns` counts from the start of the recording. */
void pauses_take(struct dictionary *dictionary, struct process *process, const struct event *event,
                 uint64_t time_ns);
