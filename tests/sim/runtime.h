/* The simulated CUDA runtime, on which test programs are written. A stream may be NULL. */
#pragma once

#include "tests/sim/driver.h"

struct sim_graph {
    uint32_t id;
    void *executable;
};

/* Which entry points a launch goes through, by their callback ids; 0 leaves one out. */
struct sim_route {
    uint32_t runtime, driver;
    int result; /* not 0: the launch fails */
};

/* Looks the driver's entry points up, calls cuInit and makes device 0 current. */
void sim_init(void);

int sim_device_synchronize(uint32_t device);
int sim_device_reset(uint32_t device);
int sim_unload_module(void);

int sim_stream_init(struct sim_stream *stream, uint32_t device, uint64_t seed);
int sim_stream_destroy(struct sim_stream *stream); /* before its memory goes */
int sim_stream_synchronize(struct sim_stream *stream);

/* Makes `stream` wait for what `other` has been given so far, through an event. */
int sim_stream_follow(struct sim_stream *stream, struct sim_stream *other);

/* GPU memory, on the thread's device. These are the driver's functions of like names. */
int sim_allocate(uint64_t *address, size_t bytes, bool is_async);
int sim_allocate_rows(uint64_t *address, size_t width, size_t height);
int sim_free(uint64_t address, bool is_async);
int sim_create(uint64_t *handle, size_t bytes, int device); /* -1 for the host's memory */
int sim_retain(uint64_t *handle, uint64_t address);
int sim_release_handle(uint64_t handle);
int sim_map(uint64_t address, size_t bytes, uint64_t handle);
int sim_unmap(uint64_t address, size_t bytes);
size_t sim_used_bytes(void);

/* A copy to the device, at 50 bytes a nanosecond. From pageable memory it is slower, and waits. */
int sim_copy(struct sim_stream *stream, uint64_t bytes, bool is_pageable);

int sim_launch(struct sim_stream *stream, struct sim_kernel *kernel, const struct sim_route *route);

/* A programmatic dependent launch, which may overlap the kernel before it. */
int sim_launch_dependent(struct sim_stream *stream, struct sim_kernel *kernel);

/* Begins a capture in the global mode, or ends it and discards the graph. */
int sim_capture(struct sim_stream *stream, bool begins);

/* Ends a capture, and keeps the graph. */
int sim_graph_init_captured(struct sim_graph *graph, struct sim_stream *stream);

int sim_graph_init(struct sim_graph *graph, struct sim_kernel **nodes, uint32_t node_count);
int sim_graph_update(struct sim_graph *graph, struct sim_kernel **nodes, uint32_t node_count);
int sim_graph_destroy(struct sim_graph *graph);
int sim_launch_graph(struct sim_stream *stream, struct sim_graph *graph,
                     const struct sim_route *route);

/* NVTX, which loads NVTX_INJECTION64_PATH at its first call. A domain may be NULL. */
int sim_range_push(const char *domain, const char *name);
int sim_range_pop(const char *domain);

/* NVTX's payload extension. These need a domain, and a payload may be NULL. */
struct nvtx_schema;
struct nvtx_payload;
void sim_schema_register(const char *domain, const struct nvtx_schema *schema);
int sim_range_push_payload(const char *domain, const char *name,
                           const struct nvtx_payload *payload);
int sim_range_pop_payload(const char *domain, const struct nvtx_payload *payload);

/* For tests, which read the simulator's state through these without calling the driver. */
int sim_are_copies_traced(void);
int sim_leaking_replays(void);
int sim_is_cupti_started(void);
int sim_cupti_starts(void);
int sim_events_recorded(void);

/* cudaProfilerStart, or cudaProfilerStop. */
int sim_profiler(bool starts);
