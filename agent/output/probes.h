/*
 * The USDT probes; docs/probes.md describes them. Each has one function, and so one site, because
 * Parca's collector attaches only to the last site of a name.
 */
#pragma once

#include <gputap/messages.h>
#include <stddef.h>
#include <stdint.h>

#include "agent/base/state.h"

#define PROBE_SEMAPHORES(X)                                                                        \
    X(parcagpu_cuda_correlation)                                                                   \
    X(parcagpu_kernel_executed)                                                                    \
    X(parcagpu_activity_batch)                                                                     \
    X(parcagpu_pc_sample_batch)                                                                    \
    X(parcagpu_stall_reason_map)                                                                   \
    X(parcagpu_cubin_loaded)                                                                       \
    X(parcagpu_cubin_unloaded)                                                                     \
    X(parcagpu_gpu_config)                                                                         \
    X(parcagpu_error)                                                                              \
    X(gputap_message)                                                                              \
    X(gputap_keep_all)                                                                             \
    X(gputap_timeline)                                                                             \
    X(gputap_optional_timeline)                                                                    \
    X(gputap_pc_sampling)                                                                          \
    X(gputap_repeat_names)

#define DECLARE_SEMAPHORE(probe) extern unsigned short probe##_semaphore;
PROBE_SEMAPHORES(DECLARE_SEMAPHORE)

/*
 * Above 0 while a tracer is attached to the probe. The kernel raises a semaphore once, however many
 * tracers there are. Only agent/requests.c reads requests from these.
 */
#define PROBE_LISTENERS(probe) __atomic_load_n(&probe##_semaphore, __ATOMIC_RELAXED)

enum {
    ACTIVITY_BATCH_MAX = 128,
    ACTIVITY_BATCH_PADDING = 16 /* Parca's collector reads pointers in groups of 16 */
};

struct cupti_kernel;
struct cupti_pc;

/* Any thread. With no tracer attached, each does nothing. */
void probe_cuda_correlation(uint32_t id, int32_t cbid, const char *name);
void probe_kernel_executed(const struct cupti_kernel *kernel, const char *name);
void probe_activity_batch(const struct cupti_kernel *const *records, uint32_t count);
void probe_pc_sample_batch(const struct cupti_pc *const *records, uint32_t count);
void probe_stall_reason_map(const char *names, uint32_t count);
void probe_cubin_loaded(uint64_t crc, const void *bytes, uint64_t size);
void probe_cubin_unloaded(uint64_t crc);
void probe_gpu_config(uint32_t device, uint32_t factor, uint32_t clock_khz,
                      uint32_t multiprocessors);
void probe_error(int32_t code, const char *message, const char *component);

/* Initializers for the head of a message: one with a fixed part, and one that is only an array. */
#define MESSAGE_HEAD(kind, fixed_part)                                                             \
    {                                                                                              \
        .type = (kind), .tail = sizeof(fixed_part), .instance = agent.instance                     \
    }
#define ARRAY_HEAD(kind, element)                                                                  \
    (struct gputap_message)                                                                        \
    {                                                                                              \
        .type = (kind), .tail = sizeof(struct gputap_message), .stride = sizeof(element),          \
        .instance = agent.instance                                                                 \
    }

/* Whether messages reach anybody, through BPF or shared memory. */
bool messages_are_heard(void);

/* Fires gputap:message and writes to the shared-memory ring, for whoever listens. */
void message_send(const struct gputap_message *message, size_t size);

/* Sends an array message, unless it is empty, and empties it. */
void message_flush(struct gputap_message *message);
