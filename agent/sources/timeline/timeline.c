#include "agent/sources/timeline/timeline.h"

#include "agent/cupti/activity.h"
#include "agent/cupti/callbacks.h"
#include "agent/cupti/tracing.h"
#include "agent/sources/timeline/calls.h"
#include "agent/sources/timeline/operations.h"

struct timeline {
    struct source source;
    struct calls calls;
    struct operations operations;
    bool was_greeting;
};

static struct timeline *timeline_of(struct source *source)
{
    return (struct timeline *)source;
}

static bool is_wanted(const struct requests *requests)
{
    return requests->set & REQUEST_TIMELINE;
}

static int init(struct source *self)
{
    struct timeline *timeline = timeline_of(self);

    timeline->calls.source = self;
    self->observes_ranges = true;
    return 0;
}

/* Sends what is sent only once: the streams that exist, and each place's stack. */
static int introduce(struct timeline *timeline)
{
    timeline->calls.epoch++;
    return activity_list_streams(session_of(&timeline->source));
}

static int start(struct source *self)
{
    struct timeline *timeline = timeline_of(self);
    int error = introduce(timeline);

    calls_discard(&timeline->calls); /* of a call that was in progress as the last timeline ended */
    timeline->was_greeting = self->context->requests.is_greeting;
    return error;
}

static void flush(struct source *self)
{
    if (self->is_running)
        calls_flush(&timeline_of(self)->calls);
}

static int stop(struct source *self)
{
    flush(self);
    return 0;
}

static void tick(struct source *self)
{
    struct timeline *timeline = timeline_of(self);
    bool is_greeting = self->context->requests.is_greeting;

    if (self->is_running && is_greeting && !timeline->was_greeting)
        introduce(timeline);
    timeline->was_greeting = is_greeting;
}

static bool awaits_records(const struct source *self)
{
    return self->is_running;
}

static void end_launch(struct source *self, struct thread *thread, const struct launch *launch,
                       bool has_run)
{
    if (has_run)
        calls_add_launch(&timeline_of(self)->calls, thread, launch);
}

static void on_call(struct source *self, struct thread *thread, const struct host_call *call)
{
    calls_add_other(&timeline_of(self)->calls, thread, call);
}

static void on_range(struct source *self, const struct nvtx_range *range, uint64_t end_ns)
{
    calls_add_range(&timeline_of(self)->calls, range, end_ns);
}

static void on_records(struct source *self, const struct record_batch *batch)
{
    if (self->is_running)
        operations_send(&timeline_of(self)->operations, batch);
}

const struct source_type timeline_source = {
    .size = sizeof(struct timeline),
    .thread_size = sizeof(struct call_log),
    .needs = {.callbacks = HOST_CALLS,
              .tracing = TRACE_KERNELS | TRACE_TRANSFERS | TRACE_STREAMS,
              .session = true,
              .launch_times = true},
    .is_wanted = is_wanted,
    .init = init,
    .start = start,
    .stop = stop,
    .flush = flush,
    .tick = tick,
    .awaits_records = awaits_records,
    .end_launch = end_launch,
    .on_call = on_call,
    .on_range = on_range,
    .on_records = on_records,
};
