/* Writes the events of a timeline into the recording. They are joined when it is read. */
#pragma once

#include "collector/recorder/stacks.h"
#include "collector/recording/entries.h"

struct timeline_recorder {
    struct dictionary *dictionary;
    struct entries entries;
    uint64_t count;         /* of entries so far */
    uint64_t first_call_ns; /* when one was first heard of, or 0 */
};

/* Ignores events that are not part of a timeline. */
void timeline_take_event(struct timeline_recorder *timeline, struct process *process,
                         const struct event *event, uint64_t now);

/* Whether the GPU may have more to say about the calls that are in the recording. */
bool timeline_is_waiting(const struct process *process, uint64_t now);
