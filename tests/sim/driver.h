/*
 * A simulated CUDA driver and GPU. Programs launch on it; the simulated CUPTI hooks into it.
 * Nothing runs: a kernel is a stretch of time on its stream, which passes as the real clock does.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/cupti_abi.h"

/* A kernel as a launch or a graph node names it. It also keeps the truth; one thread uses it. */
struct sim_kernel {
    const char *name;   /* in activity records */
    const char *symbol; /* in callbacks */
    struct cupti_geometry geometry;
    uint64_t mean_ns;
    double jitter; /* durations are uniform within this fraction of the mean */
    uint64_t launches, gpu_ns;
};

struct sim_stream {
    uint32_t id, device;
    bool capturing;
    uint64_t busy_until_ns;
    uint64_t random;
};

struct sim_graph {
    uint32_t id;
    uint32_t node_count;
    struct sim_kernel **nodes;
    uint32_t last_traced; /* the correlation id of its last traced replay, if that is not spoilt */
    bool has_last_traced;
};

/* Which entry points a launch goes through; 0 leaves one out. */
struct sim_route {
    uint32_t runtime, driver;
    int result; /* not 0: the launch fails */
};

/* As cuInit does, loads CUDA_INJECTION64_PATH and calls its InitializeInjection. */
void sim_init(void);

void sim_stream_init(struct sim_stream *stream, uint32_t device, uint64_t seed);
void sim_stream_synchronize(const struct sim_stream *stream);
void sim_graph_init(struct sim_graph *graph, struct sim_kernel **nodes, uint32_t node_count);
int sim_launch(struct sim_stream *stream, struct sim_kernel *kernel, const struct sim_route *route);
int sim_launch_graph(struct sim_stream *stream, struct sim_graph *graph,
                     const struct sim_route *route);
void sim_capture(struct sim_stream *stream, bool begins);
void sim_unload_module(void);

/* The program's one module. Its text says that it has line information. */
#define SIM_CUBIN "simulated cubin .debug_line"

/* A copy to the device, at 50 bytes a nanosecond. From pageable memory it is slower, and waits. */
void sim_copy(struct sim_stream *stream, uint64_t bytes, bool is_pageable);

int sim_are_copies_traced(void);
int sim_leaking_replays(void);

/* Makes `stream` wait for what `other` has been given so far, through an event. */
void sim_stream_follow(struct sim_stream *stream, const struct sim_stream *other);

/* NVTX, which loads NVTX_INJECTION64_PATH at its first call. A domain may be NULL. */
int sim_range_push(const char *domain, const char *name);
int sim_range_pop(const char *domain);

int cuGraphCreate(void **graph, unsigned flags);
int cuGraphDestroy(void *graph);

/* X(callback id, name): the driver calls that the simulator has beside launches. */
#define SIM_HOST_CALLS(X)                                                                          \
    X(120, cuEventRecord)                                                                          \
    X(126, cuStreamSynchronize)                                                                    \
    X(277, cuMemcpyHtoDAsync_v2)                                                                   \
    X(295, cuStreamWaitEvent) X(497, cuStreamEndCapture) X(539, cuStreamBeginCapture_v2)

enum {
    SIM_FIRST_STREAM = 7,
    SIM_QUEUES = 8,
};

/* Every record is this long, whatever its kind. */
union sim_record {
    struct cupti_kernel kernel;
    struct cupti_queued_kernel queued;
    struct cupti_copy copy;
    struct cupti_stream stream;
};

/* What the simulated CUPTI sets, to be told of things. */
struct sim_hooks {
    atomic_bool enabled[CUPTI_RESOURCE + 1][CUPTI_CALL_LIMIT];
    cupti_callback *_Atomic callback;
    atomic_bool traced[CUPTI_KIND_STREAM + 1], is_initialized, has_module;
    _Atomic uint32_t streams; /* made so far */
    _Atomic uint64_t graph_made_ns;
    atomic_int captures;
    atomic_bool graphs_have_copies; /* all do, once a copy has been captured */
    atomic_int copy_calls;          /* that threads are in */
    atomic_int leaking_replays;     /* traced without their copies */
    void (*_Atomic run)(const struct sim_kernel *kernel, uint64_t ns);
    void (*record)(const union sim_record *record, uint64_t done_ns);
    void (*overwrite)(uint32_t correlation_id, uint64_t end);
};

extern struct sim_hooks sim_hooks;

void sim_describe_stream(uint32_t id);

/* A number from the environment, for the simulator's SIM_ settings. */
uint64_t sim_setting(const char *name, uint64_t fallback);
