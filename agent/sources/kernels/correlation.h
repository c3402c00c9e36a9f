/*
 * The correlation map: the admitted launches whose kernels are awaited, by CUPTI's correlation id.
 * A kernel record that is not in it goes no further.
 *
 * Launching threads add without a lock. Everything else happens between correlation_lock and
 * correlation_unlock, on the threads that read records and on the worker.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <urcu/urcu-bp.h>
/* The table's header needs the flavour's first. */
#include <urcu/rculfhash.h>

#include "agent/base/memory.h"

enum {
    MAX_ADMISSIONS = 1 << 17
};

struct history;
struct site;
struct stopwatch;

/* What the launching thread knows before the launch. */
struct pick {
    uint32_t correlation_id;
    float weight;
    const void *graph; /* NULL for an eager launch */
    uint32_t graph_shape;
    struct site *site;           /* for a traced graph launch, only a hint */
    struct stopwatch *stopwatch; /* NULL if CUPTI traces the launch */
    uint64_t monotonic_ns, realtime_ns;
    struct history *history; /* the launching thread's, */
    uint64_t number;         /* and the launch's number there, if it has a stopwatch */
};

struct admission {
    struct cds_lfht_node node;
    struct pick pick;
    _Atomic int stage;
    /* Set after the launch: the stream's partition, and in a visit the driver's number for it. */
    _Atomic uint32_t partition, stream;
    uint32_t kernels, untimed; /* records so far, with and without usable times */
    uint32_t traced_stream;    /* of its first record; a graph's branches have others */
    uint64_t heard_ns;         /* when it was made, or last had a record */
    float doubted_ns;          /* see struct judgement */
    struct admission *next_retired;
};

/* Is called, with the lock held, for each entry that leaves the map. */
typedef void retire_hook(void *context, const struct pick *pick);

struct correlation {
    struct cds_lfht *table;
    struct pool pool;
    pthread_mutex_t lock;
    struct admission *retired; /* they wait for a grace period before they are reused */
    _Atomic uint32_t retired_count;
    retire_hook *on_retire;
    void *context;
};

/* Once in a process, on a map that is all zero. */
int correlation_init(struct correlation *map, retire_hook *on_retire, void *context);

/*
 * Adds an entry before the launch, since its records may come before the call returns. NULL if
 * the map is full. After the launch the same thread calls correlation_confirm, and lets go of it.
 */
struct admission *correlation_add(struct correlation *map, const struct pick *pick);
void correlation_confirm(struct admission *admission, bool launched);

void correlation_lock(struct correlation *map);
void correlation_unlock(struct correlation *map);
struct admission *correlation_find(struct correlation *map, uint32_t correlation_id);

/* Counts one record. An eager entry then goes at the next sweep, a graph's once it is quiet. */
void correlation_note_record(struct admission *admission, bool timed, uint64_t now);

/* Worker only, without the lock: expires old entries, or all of them, and recycles their memory. */
void correlation_sweep(struct correlation *map, uint64_t now);
void correlation_abandon_all(struct correlation *map);

/* Worker only, without the lock: offers each confirmed launch, and retires those that are done. */
void correlation_settle(struct correlation *map,
                        bool (*is_done)(void *context, struct admission *admission), void *context);

uint32_t correlation_size(const struct correlation *map);
