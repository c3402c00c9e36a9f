/* All the sources of a process: making them, and starting and stopping them. Worker only. */
#pragma once

#include "agent/sources/source.h"

struct source_set {
    struct source_context context;
    struct source *at[SOURCES];
    struct nvtx_observer ranges;

    /* A bit for each source. Launching threads read these. */
    _Atomic unsigned started;
    unsigned told_of_launches, told_of_watched, told_of_memory, need_launch_times, need_session;
};

/* Once, before threads_init. Sources last as long as the process, whose threads call into them. */
int sources_init(struct source_set *set, const struct source_type *const types[static SOURCES]);

int sources_take_session(struct source_set *set, struct cupti_session *session, bool is_late);

/* With the threads held, once the session has been closed. */
void sources_drop_session(struct source_set *set);

/* Whether the requests need a session, and whether a source that needs one is still running. */
bool sources_need_session(const struct source_set *set);
bool sources_use_session(const struct source_set *set);

/* Readies CUPTI for the sources that are wanted, and starts the first: kernel samples. */
int sources_begin(struct source_set *set);

/* Stops the sources that are not wanted any more, and starts those that are. */
int sources_update(struct source_set *set);

void sources_flush(struct source_set *set);
void sources_tick(struct source_set *set);
void sources_hurry(struct source_set *set);
uint64_t sources_next_wake_ns(const struct source_set *set); /* or UINT64_MAX */
void sources_wake(struct source_set *set);
void sources_finish(struct source_set *set);

bool sources_are_blocked(const struct source_set *set);
