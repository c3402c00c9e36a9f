/* Turns the events of any number of processes, none of them trusted, into a recording's records. */
#pragma once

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
    bool wants_stacks;
    bool wants_timeline; /* set it after recorder_init */
    bool is_stopping;
    uint64_t started_ns, now, swept_ns, flushed_ns;
    uint64_t launches, kernels; /* so far, for a progress line */
};

void recorder_init(struct recorder *recorder, chunk_sink *sink, void *context, bool wants_stacks);

/* These two make a struct listener, whose context is the recorder. */
void recorder_take_event(void *context, const struct event *event);
void recorder_take_losses(void *context, uint32_t pid, const struct gputap_losses *losses);

/* Call often. It writes a chunk about once a second, and returns the sink's error. */
int recorder_poll(struct recorder *recorder);

/* Ends each process's part at its next status. Returns true once nothing more is awaited. */
bool recorder_wind_down(struct recorder *recorder);

/* Writes the rest and frees everything. `flags` is enum recording_flag. */
int recorder_finish(struct recorder *recorder, uint32_t flags);
