/*
 * The state of the source of kernel samples, for the files of this folder.
 *
 * Lock order: the session's activity.lock, then correlation.lock. Launching threads take neither.
 */
#pragma once

#include "agent/cupti/tracing.h"
#include "agent/output/probes.h"
#include "agent/output/queue.h"
#include "agent/sources/kernels/budget.h"
#include "agent/sources/kernels/calibration.h"
#include "agent/sources/kernels/correlation.h"
#include "agent/sources/kernels/followups.h"
#include "agent/sources/kernels/overlap.h"
#include "agent/sources/kernels/picker.h"
#include "agent/sources/kernels/stream_ids.h"
#include "agent/sources/source.h"
#include "common/base.h"

#define CLOCK_SLACK_NS (50 * NS_PER_MS) /* by which two clocks may seem apart without a step */

/* The source's part of a thread's slot. */
struct sampling_thread {
    struct picker pickers[LAUNCH_KINDS];
    uint8_t picked_names[2048]; /* a bit for each kernel and graph, by a hash */
    unsigned collection;        /* in which those were picked */

    /* The thread's shortcut, as the sampler last left it. */
    uint64_t shortcut_launches;
    float shortcut_odds;

    /* Of the launch that the thread is in. */
    double weight;                      /* 0 unless it was picked */
    enum window window;                 /* if CUPTI traces it */
    struct stopwatch *stopwatch;        /* if events time it */
    struct admission *admission;        /* if it was picked, and the correlation map had room */
    uint64_t entered_ns, entry_cost_ns; /* if it is picked or traced */

    struct {
        uint64_t launches, at_ns;
    } last_seen[LAUNCH_KINDS]; /* worker only */
    uint64_t retiring_idle_ns; /* likewise: for how long a site must be idle to be retired */
    struct message_queue queue;
};

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): fields are grouped by their lock
struct kernels {
    struct source source;

    /* What collectors ask for. The worker writes these; launching threads read them. */
    atomic_uint collection;   /* rises when a collector comes */
    atomic_bool keeps_all;    /* the rate limits and the budget are lifted */
    atomic_bool picks_evenly; /* a collector listens that does not weigh its samples */

    atomic_uint shape_visits[256]; /* by a graph's shape: the last visit that saw one launched */
    struct budget budget;
    struct correlation correlation;
    struct followups followups;
    struct calibrations calibrations;

    /* Worker only. */
    unsigned held_for_all; /* enum trace_flag */
    uint64_t started_ns, counted_ns, swept_ns;
    double recent_gpu_ns,
        asking_gpu_ns; /* fading sums: of all sites, and those that ask for a visit */
    struct {
        struct gputap_message head;
        struct gputap_count at[250];
    } counts;

    /* The rest is guarded by correlation.lock. */
    struct overlaps overlaps;
    struct stream_ids stream_ids;
    struct {
        struct gputap_message head;
        struct gputap_tally at[200];
    } tallies;
    struct {
        struct gputap_kernels fixed;
        struct gputap_kernel at[250];
    } message;

    /* No group of 16 reaches into a page that is still untouched, where a BPF read would fail. */
    _Alignas(128) const struct cupti_kernel *batch[ACTIVITY_BATCH_MAX + ACTIVITY_BATCH_PADDING];
    uint32_t batch_count;
};

static inline struct kernels *kernels_of(struct source *source)
{
    return (struct kernels *)source;
}

static inline struct sampling_thread *sampling(const struct kernels *kernels, struct thread *thread)
{
    return thread_part(thread, kernels->source.thread_offset);
}

/* Hold the correlation lock for these two. */
static inline void kernels_add_to_message(struct kernels *kernels, struct gputap_kernel kernel)
{
    struct gputap_message *head = &kernels->message.fixed.head;

    counter_add(GPUTAP_KERNELS_SENT, 1);
    kernels->message.at[head->count++] = kernel;
    if (head->count == COUNT_OF(kernels->message.at))
        message_flush(head);
}

/* Long kernels are worth timing more often, so the site that launched this one is told. */
static inline void kernels_note_duration(struct kernels *kernels, const struct pick *pick,
                                         double ns, enum stream_sight sight)
{
    SET_RELAXED(pick->site->head.need, picker_next_need(RELAXED(pick->site->head.need), ns));
    budget_note_kernel(&kernels->budget, pick->weight, sight, (float)ns);
}
