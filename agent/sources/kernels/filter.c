#include "agent/sources/kernels/filter.h"

#include <stdlib.h>

#include "agent/cupti/tracing.h"
#include "agent/output/kernel.h"
#include "agent/output/partitions.h"
#include "agent/sources/kernels/state.h"
#include "common/base.h"

/* A kernel that waits this long was queued behind others: delaying its launch delays nothing. */
#define QUEUED_NS 200000

struct clocks {
    uint64_t monotonic, realtime;
};

/* CUPTI's times are on the wall clock, so a step of that clock spoils the launches that span it. */
static bool has_usable_times(const struct cupti_kernel *kernel, const struct pick *pick,
                             struct clocks now)
{
    uint64_t age = now.monotonic - pick->monotonic_ns;
    int64_t step = (int64_t)(now.realtime - pick->realtime_ns - age);

    return kernel->start && kernel->end >= kernel->start &&
           kernel->end - kernel->start <= age + CLOCK_SLACK_NS &&
           llabs(step) <= (int64_t)(CLOCK_SLACK_NS + age / 1000);
}

static void flush_batch(struct kernels *kernels)
{
    if (kernels->batch_count)
        probe_activity_batch(kernels->batch, kernels->batch_count);
    kernels->batch_count = 0;
}

/* Returns the number to show for the record's stream. */
static uint32_t note_stream(struct kernels *kernels, struct admission *admission, uint32_t traced)
{
    uint32_t driver_id = RELAXED(admission->stream), shown = traced;

    if (admission->kernels == 1)
        admission->traced_stream = traced;
    if (driver_id && traced == admission->traced_stream)
        shown = stream_id_learn(&kernels->stream_ids, driver_id, traced);
    if (admission->kernels == 1)
        partition_send(RELAXED(admission->partition), shown, traced);
    return shown;
}

/* Parca's probes carry CUPTI's record as it is. */
static void deliver(struct kernels *kernels, struct admission *admission,
                    const struct cupti_kernel *kernel, uint64_t own_start)
{
    const struct pick *pick = &admission->pick;
    bool may_be_misnamed = RELAXED(agent.has_unloaded_code) && !pick->graph && pick->site->name;
    const struct name *name = may_be_misnamed ? pick->site->name : name_of_record(kernel->name);

    probe_kernel_executed(kernel, name ? name->text : kernel->name);
    kernels->batch[kernels->batch_count++] = kernel;
    if (kernels->batch_count == ACTIVITY_BATCH_MAX)
        flush_batch(kernels);

    struct gputap_kernel message = kernel_as_message(kernel, name);
    message.start_ns = own_start;
    message.stream = note_stream(kernels, admission, kernel->stream);
    kernels_add_to_message(kernels, message);
}

static void filter(struct kernels *kernels, const struct cupti_kernel *kernel, struct own_time own,
                   struct clocks now)
{
    struct admission *admission = correlation_find(&kernels->correlation, kernel->correlation_id);

    if (!admission || admission->pick.stopwatch)
        return;

    /* In a short trace window the kernel ahead is never seen, so there a wait counts as work. */
    bool may_be_waiting = !own.is_sure && !admission->pick.graph &&
                          RELAXED(admission->pick.site->is_dependent) &&
                          RELAXED(kernels->calibrations.visit);
    bool timed = !may_be_waiting && has_usable_times(kernel, &admission->pick, now);
    correlation_note_record(admission, timed, now.monotonic);
    if (!timed)
        return;
    if (!admission->pick.graph)
        kernels_note_duration(
            kernels, &admission->pick, (double)(kernel->end - own.start),
            sight_of((int64_t)(kernel->start - admission->pick.realtime_ns) < QUEUED_NS));
    deliver(kernels, admission, kernel, own.start);
}

void filter_records(struct source *self, const struct record_batch *batch)
{
    struct kernels *kernels = kernels_of(self);
    uint64_t graph_kernels = 0;

    correlation_lock(&kernels->correlation);
    struct clocks now = {now_ns(), clock_ns(CLOCK_REALTIME)};
    kernels->overlaps.batch++;
    for (size_t i = 0; i < batch->count; i++) {
        const struct cupti_kernel *kernel = batch->records[i];
        if (!is_kernel_record(kernel))
            continue;

        struct own_time own = overlaps_note(&kernels->overlaps, kernel);
        graph_kernels += kernel->graph_id != 0;
        if (RELAXED(kernels->calibrations.visit))
            calibrations_note_record(&kernels->calibrations, kernel, own);
        filter(kernels, kernel, own, now);
    }
    flush_batch(kernels);
    message_flush(&kernels->message.fixed.head);
    correlation_unlock(&kernels->correlation);
    budget_charge_graph_kernels(&kernels->budget, graph_kernels,
                                tracing_is_held(session_of(self), TRACE_KERNELS));
}
