/* Checks one event from the ring buffer, and gives both providers' events the same shape. */
#pragma once

#include <gputap/events.h>
#include <gputap/memory.h>
#include <gputap/pauses.h>
#include <gputap/pc_samples.h>
#include <gputap/steps.h>
#include <gputap/timeline.h>

#include "common/base.h"

enum event_kind {
    EVENT_UNKNOWN, /* from a later agent */
    EVENT_MALFORMED,
    EVENT_STATUS,
    EVENT_NAME,
    EVENT_COUNTS,
    EVENT_LAUNCH,
    EVENT_KERNELS,
    EVENT_ERROR,
    EVENT_DEVICE,
    EVENT_CALLS,
    EVENT_OPERATIONS,
    EVENT_STREAMS,
    EVENT_RANGES,
    EVENT_STACK,
    EVENT_PC_SAMPLES,
    EVENT_TALLIES,
    EVENT_PARTITION,
    EVENT_STEPS,
    EVENT_CENSUS,
    EVENT_HOST_SAMPLE,
    EVENT_MEMORY,
    EVENT_PAUSE,
    EVENT_THREAD,
};

/* It points into the ring buffer, and into itself: do not copy or keep it. */
struct event {
    enum event_kind kind;
    uint32_t pid;
    uint64_t instance, events_lost;
    bool from_parcagpu;
    bool has_front;              /* of a status: it has the fields about visits */
    struct gputap_kernels timed; /* of kernels: how they were timed */
    char name[256];              /* provider parcagpu gives names in place, and not by id */
    union {
        struct gputap_status status;
        struct gputap_name definition;
        struct gputap_launch launch;
        struct gputap_stack stack;
        struct gputap_partition partition;
        struct gputap_pc_samples pc_samples;
        struct gputap_steps steps;
        struct gputap_census census;
        struct gputap_host_sample host_sample;
        struct gputap_memory_use memory;
        struct gputap_pause pause;
        struct gputap_thread thread;
        struct gputap_kernel only_kernel;
        struct gputap_error_event error;
    };
    const uint8_t *tail;
    size_t tail_size, stride, count;
};

void event_decode(struct event *event, const void *data, size_t size);

/* Copies out one of the tail's `count` elements. Fields that the agent does not have are zero. */
void event_element(const struct event *event, size_t index, void *element, size_t size);

/* Whether the event tells of work that the process has given to a GPU. */
bool event_shows_work(const struct event *event);

struct event_frame {
    enum gputap_frame_kind kind;
    const char *bytes;
    size_t size;
};

/* Steps through a launch's frames. `offset` starts at 0. */
bool event_next_frame(const struct event *event, size_t *offset, struct event_frame *frame);
