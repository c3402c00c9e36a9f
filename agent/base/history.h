/*
 * A thread's last launches, and what is known of how far the GPU has got with them. A launch's
 * number is the count of those before it. The thread adds, the worker marks, and any thread reads.
 */
#pragma once

#include "agent/base/state.h"
#include "common/base.h"

enum {
    HISTORY_LAUNCHES = 2048, /* about twice what the driver queues before a launch has to wait */
    HISTORY_PEERS = 6,
};

/* What the events round a pick have shown. */
enum launch_stage {
    LAUNCH_UNSEEN,
    LAUNCH_QUEUED,
    LAUNCH_STARTED,
    LAUNCH_FINISHED,
    LAUNCH_STAGES
};

/* How many launches there were when a synchronization began. */
struct launch_counts {
    _Atomic uint64_t own;
    _Atomic uint64_t
        peers[HISTORY_PEERS]; /* of the first slots, such as a backward pass's thread */
};

struct history {
    _Atomic uint64_t count;

    /* The last synchronizations that have returned. */
    void *_Atomic synchronized_stream;
    struct launch_counts before_stream, before_context;

    /* Each is a struct site. One that is odd has its stream beside it; the next ones share that. */
    _Atomic uintptr_t sites[HISTORY_LAUNCHES];
    void *_Atomic streams[HISTORY_LAUNCHES];
    _Atomic uint64_t marks[HISTORY_LAUNCHES]; /* number * LAUNCH_STAGES + stage */
};

/* Some time before history_add, which then does not wait for memory. */
static inline void history_prefetch(const struct history *history)
{
    __builtin_prefetch(&history->sites[RELAXED(history->count) % HISTORY_LAUNCHES], 1);
}

/* For a launch into the same stream as the one before. */
static inline void history_add(struct history *history, uintptr_t site)
{
    uint64_t number = RELAXED(history->count);

    SET_RELAXED(history->sites[number % HISTORY_LAUNCHES], site);
    atomic_store_explicit(&history->count, number + 1, memory_order_release);
}

static inline void history_add_in(struct history *history, const void *site, void *stream)
{
    SET_RELAXED(history->streams[RELAXED(history->count) % HISTORY_LAUNCHES], stream);
    history_add(history, (uintptr_t)site | 1);
}

static inline enum launch_stage history_stage(const struct history *history, uint64_t number)
{
    uint64_t mark = RELAXED(history->marks[number % HISTORY_LAUNCHES]);

    return mark / LAUNCH_STAGES == number ? (enum launch_stage)(mark % LAUNCH_STAGES)
                                          : LAUNCH_UNSEEN;
}

static inline void history_mark(struct history *history, uint64_t number, enum launch_stage stage)
{
    _Atomic uint64_t *mark = &history->marks[number % HISTORY_LAUNCHES];

    SET_RELAXED(*mark, MAX(RELAXED(*mark), number * LAUNCH_STAGES + stage));
}
