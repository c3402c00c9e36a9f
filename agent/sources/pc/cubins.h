/* Copies of the GPU code that the program has loaded, for source lines and for Parca. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "agent/cupti/pc_sampler.h"
#include "agent/output/names.h"

enum {
    MOST_CUBINS = 8192,
    REMEMBERED_LINES = 8192,
};

struct cubin {
    void *bytes; /* NULL for a free slot. Only the worker frees it, so it reads without the lock. */
    size_t size;
    __u64 crc;
    unsigned modules;
    bool has_lines, is_announced;
};

struct source_line {
    const struct name *file; /* NULL if there is no line information */
    __u32 line;
};

/* All zero is an empty one. */
struct cubins {
    pthread_mutex_t lock; /* never held across a call into CUPTI */
    size_t slots_used, bytes_held;
    atomic_bool has_warned;
    struct cubin at[MOST_CUBINS];
    struct {
        uint64_t key;
        struct source_line source;
    } remembered[REMEMBERED_LINES]; /* worker only */
};

/* In callbacks, on the program's threads. */
void cubins_add(struct cubins *cubins, struct cupti_session *session,
                const struct cupti_module *module);
void cubins_remove(struct cubins *cubins, struct cupti_session *session,
                   const struct cupti_module *module);

/* Worker only, with the threads held: CUPTI has left, and will not say what is unloaded. */
void cubins_remove_all(struct cubins *cubins);

/* Worker only. */
struct source_line cubins_source_of(struct cubins *cubins, struct cupti_session *session,
                                    const struct cupti_pc *pc, __u64 offset);

/*
 * Worker only. Fires the probes for what has come and gone, or for all again, and frees the gone.
 */
void cubins_announce(struct cubins *cubins, bool again);
