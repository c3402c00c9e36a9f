#include "agent/sources/kernels/filter.h"

#include <stdlib.h>

#include "agent/cupti/tracing.h"
#include "agent/output/kernel.h"
#include "agent/sources/kernels/state.h"
#include "common/base.h"

#define CLOCK_SLACK_NS (50 * NS_PER_MS)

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

static void deliver(struct kernels *kernels, const struct cupti_kernel *kernel)
{
    const struct name *name = name_intern(kernel->name);
    struct gputap_message *head = &kernels->message.head;

    counter_add(GPUTAP_KERNELS_SENT, 1);
    probe_kernel_executed(kernel, name ? name->text : kernel->name);
    kernels->batch[kernels->batch_count++] = kernel;
    if (kernels->batch_count == ACTIVITY_BATCH_MAX)
        flush_batch(kernels);
    kernels->message.at[head->count++] = kernel_as_message(kernel, name);
    if (head->count == COUNT_OF(kernels->message.at))
        message_flush(head);
}

/* Long kernels are worth timing more often, so the site that launched this one is told. */
static void learn_from(struct kernels *kernels, const struct cupti_kernel *kernel,
                       const struct pick *pick)
{
    float duration = (float)(kernel->end - kernel->start) + 1, before = RELAXED(pick->site->need);

    SET_RELAXED(pick->site->need, before ? before + (duration - before) / 4 : duration);
    budget_note_kernel(&kernels->budget, pick->weight, (int64_t)(kernel->start - pick->realtime_ns),
                       kernel->end - kernel->start);
}

static void filter(struct kernels *kernels, const struct cupti_kernel *kernel, struct clocks now)
{
    struct admission *admission = correlation_find(&kernels->correlation, kernel->correlation_id);

    if (!admission)
        return;

    bool timed = has_usable_times(kernel, &admission->pick, now);
    correlation_note_record(admission, timed, now.monotonic);
    if (!timed)
        return;
    if (admission->pick.site)
        learn_from(kernels, kernel, &admission->pick);
    deliver(kernels, kernel);
}

void filter_records(struct source *self, const struct record_batch *batch)
{
    struct kernels *kernels = kernels_of(self);
    uint64_t graph_kernels = 0;

    correlation_lock(&kernels->correlation);
    struct clocks now = {now_ns(), clock_ns(CLOCK_REALTIME)};
    for (size_t i = 0; i < batch->count; i++) {
        if (is_kernel_record(batch->records[i])) {
            graph_kernels += batch->records[i]->graph_id != 0;
            filter(kernels, batch->records[i], now);
        }
    }
    flush_batch(kernels);
    message_flush(&kernels->message.head);
    correlation_unlock(&kernels->correlation);
    budget_charge_graph_kernels(&kernels->budget, graph_kernels,
                                tracing_is_held(session_of(self), TRACE_KERNELS));
}
