/* What the parts of the simulated driver share. */
#pragma once

#include "common/base.h"
#include "tests/sim/driver/calls.h"

#pragma GCC visibility push(hidden)

#define LAUNCH_LATENCY_NS (5 * NS_PER_US)
#define PEEK(variable) atomic_load_explicit(&(variable), memory_order_relaxed)
#define POKE(variable, value) atomic_store_explicit(&(variable), value, memory_order_relaxed)

/* When some work ends: at the later of the two times. */
struct horizon {
    _Atomic uint64_t known_ns, pending;
};

struct context {
    _Alignas(64) struct horizon work;
    _Alignas(64) _Atomic uint32_t life; /* odd while the context exists */
    unsigned references;
    struct sim_stream null_stream;
};

/* contexts.c */

struct context *context_if_current(void);
int context_current(struct context **context);

/* schedule.c */

void horizon_extend(struct horizon *horizon, uint64_t time);
uint64_t horizon_time(const struct horizon *horizon);
void wait_until(uint64_t time);

/* Puts work on the stream, not before `earliest`. Returns when it ends. */
uint64_t schedule(struct sim_stream *stream, uint64_t earliest, uint64_t duration);

/* Puts a waiting kernel on the stream, after work that ends at `start`. Returns when it ends. */
uint64_t schedule_wait(struct sim_stream *stream, uint64_t start, enum sim_ending ending);
void schedule_note_launch(void);

/* From -1 to 1. */
double stream_noise(struct sim_stream *stream);

/* streams.c */

enum tail {
    TAIL_OTHER,
    TAIL_KERNEL,
    TAIL_KERNEL_AND_EVENT, /* which a tool recorded */
};

int stream_find(void *handle, struct sim_stream **stream);
void add_record(const union sim_record *record, uint64_t done_ns);

/* captures.c */

/* `kernel` is NULL for a copy. */
int capture_add(struct sim_stream *stream, struct sim_kernel *kernel);
void forbid_during_capture(const char *cause);
void forbid_unless_relaxed(const char *cause);

/* kernels.c */

/* `record` is NULL when the kernel is not traced. Returns when the kernel ends. */
uint64_t kernel_run(struct sim_stream *stream, struct sim_kernel *kernel, uint64_t earliest,
                    bool is_dependent, struct cupti_kernel *record);

/* graphs.c */

/* An empty graph, which takes an id only once it needs one; or NULL. */
void *graph_new(void);
uint64_t graph_serial(const void *graph);

/* memory.c */

/* Under the lock. */
void memory_end_context(int device);

/* pool.c */

/*
 * Objects start with this. Their memory is never freed, and the last handle given back is reused.
 */
struct pooled {
    struct pooled *next, *next_free;
    atomic_bool is_live;
};

struct pool {
    size_t object_size;
    struct pooled *all, *free;
};

void *pool_take(struct pool *pool);
void pool_give(struct pool *pool, struct pooled *object);

#pragma GCC visibility pop
