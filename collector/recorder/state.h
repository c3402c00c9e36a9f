/* The recorder's fields, for recorder.c and migration.c alone. */
#pragma once

#include "collector/recorder/hardware.h"
#include "collector/recorder/join.h"
#include "collector/recorder/timeline.h"

struct recorder {
    struct writer writer;
    struct dictionary dictionary;
    struct stacks stacks;
    struct join join;
    struct table by_pid; /* to the latest struct process * */
    VEC(struct process *) processes, open;
    struct timeline_recorder timeline;
    struct hardware_recorder hardware;
    struct ledgers *ledgers;
    struct labeller *labeller;
    size_t unlabelled, backlog_bytes; /* processes that await their labels, and what they hold */
    bool wants_stacks, wants_timeline, wants_hardware;
    bool is_stopping;
    uint64_t most_steps;
    uint64_t started_unix_ns;
    uint64_t started_ns, now, swept_ns, flushed_ns;
    uint64_t launches, kernels; /* so far, for a progress line */
};

/* The latest process with this PID, open or closed; or NULL. */
static inline struct process *latest_life(const struct recorder *recorder, uint32_t pid)
{
    uint32_t id = table_find(&recorder->by_pid, &pid, sizeof pid);
    return id == NO_ID ? NULL : *(struct process **)table_value(&recorder->by_pid, id);
}

/* Whether the events of this agent belong to `process`, which may be NULL. */
static inline bool is_open_life_of(const struct process *process, uint64_t instance)
{
    return process && !process->is_closed && process->instance == instance;
}
