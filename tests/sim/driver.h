/*
 * What the simulated driver shares with the simulated runtime and CUPTI, beside its entry points.
 * Nothing runs: a kernel is a stretch of time on its stream, which passes as the real clock does.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/cupti_abi.h"
#include "tests/sim/entry_points.h"

enum {
    SIM_GPUS = 8,
    SIM_FIRST_STREAM = 7,
    SIM_QUEUES = 8,
};

/* The program's one module. Its text says that it has line information. */
#define SIM_CUBIN "simulated cubin .debug_line"

/* The one address of pinned host memory. Copies read nothing. */
#define SIM_PINNED ((const void *)0x1000)

enum sim_ending {
    SIM_ENDS_IN_TIME,
    SIM_ENDS_AT_RELEASE,
    SIM_ENDS_AT_NEXT_LAUNCH, /* on any stream; or at a release */
};

/*
 * What a kernel does. A launch passes its address as the kernel's one argument. It also keeps the
 * truth; one thread uses it.
 */
struct sim_kernel {
    const char *name;   /* in activity records, and from the driver */
    const char *symbol; /* in callbacks, and after cuModuleUnload in activity records too */
    struct cupti_geometry geometry;
    uint64_t mean_ns;
    double jitter; /* durations are uniform within this fraction of the mean */
    uint64_t launches, gpu_ns;
    enum sim_ending ending;
    bool is_in_library; /* its handle is a CUkernel, not a CUfunction */
};

/* The handle follows from the name's address, so one kernel may have several shapes. */
void *sim_kernel_handle(const struct sim_kernel *kernel);

/* A stream's handle is the address of this. */
struct sim_stream {
    _Atomic uint32_t id;
    uint32_t device;
    atomic_bool capturing;
    uint32_t partition; /* the multiprocessors of its green context, or 0 */
    _Atomic uint64_t busy_until_ns;
    _Atomic uint64_t random;
    void *captured_graph;
    int capture_mode;
    atomic_int tail; /* what it was given last */
};

/* Each takes a handle, and gives 0 if that is not valid. */
uint32_t sim_stream_id(void *stream, bool is_per_thread);
uint32_t sim_graph_id(void *graph);

/* Adds nodes without the callbacks that a capture has. */
int sim_graph_add(void *graph, struct sim_kernel *const *nodes, uint32_t count);

void *sim_context(int device);
int sim_device_of(const void *context);

/* Ends every kernel that waits for a host flag. */
void sim_release(void);

/*
 * Work that is queued behind a waiting kernel has a pending time, which is later than any real one.
 * sim_settle gives the real time once that is known, and other times as they are.
 */
static inline bool sim_is_pending(uint64_t time)
{
    return time >> 62 == 1;
}

uint64_t sim_settle(uint64_t time);

/* The time as records have it. A pending one stays as it is. */
uint64_t sim_wall_time(uint64_t time);

void sim_wait_for_all_contexts(void);

/* One call, as its callbacks see it. */
struct sim_call {
    struct cupti_call data;
    enum cupti_domain domain;
    uint32_t id;
    bool has_correlation_id;
    int result;
};

void sim_notify(struct sim_call *call, uint32_t site);

/* What the runtime tells the driver about the call that this thread is making. */
struct sim_intent {
    struct sim_call *call;     /* the runtime's, whose correlation id driver calls share */
    struct sim_kernel *kernel; /* for the legacy launches, which take no arguments */
    struct sim_stream *stream; /* the memory of a stream that is made or destroyed */
    const void *event;         /* the program's own, and so no tool's */
    int launch_result;         /* not 0: the launch fails */
};

struct sim_intent *sim_intent(void);

bool sim_is_another_thread_inside(void);
bool sim_is_another_thread_in_graph_call(void);

/* Every record is this long, whatever its kind. */
union sim_record {
    struct cupti_kernel kernel;
    struct cupti_queued_kernel queued;
    struct cupti_copy copy;
    struct cupti_stream stream;
};

/* What the simulated CUPTI sets, to be told of things, and what it needs to know. */
struct sim_hooks {
    atomic_bool enabled[CUPTI_RESOURCE + 1][CUPTI_CALL_LIMIT];
    cupti_callback *_Atomic callback;
    void *_Atomic user;
    atomic_bool traced[CUPTI_KIND_STREAM + 1], is_initialized, has_module;
    atomic_bool has_unloaded_code;
    atomic_bool is_cupti_started, is_finalizing;
    _Atomic pthread_t finalizer;
    atomic_int cupti_starts;
    _Atomic uint64_t call_ns; /* how long a call that does any work keeps its thread */
    _Atomic uint32_t streams; /* made so far */
    _Atomic uint32_t next_correlation_id;
    const void *_Atomic first_cupti; /* an address in the copy that subscribed first */
    atomic_int captures, global_captures;
    atomic_bool graphs_have_copies; /* all do, once a copy has been captured */
    atomic_int copy_calls;          /* that threads are in */
    atomic_int leaking_replays;     /* traced without their copies */
    atomic_int events_recorded;     /* by others than the runtime */
    void (*_Atomic run)(const struct sim_kernel *kernel, uint64_t ns);
    void (*_Atomic record)(const union sim_record *record, uint64_t done_ns);
    void (*_Atomic overwrite)(uint32_t correlation_id, uint64_t end);
};

extern struct sim_hooks sim_hooks;

void sim_describe_stream(uint32_t id);

/* For what sooner or later hangs or crashes a program on a GPU. Here it does so every time. */
_Noreturn void harm(const char *cause);

/* A number from the environment, for the simulator's SIM_ settings. */
uint64_t sim_setting(const char *name, uint64_t fallback);
