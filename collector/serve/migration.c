#include "collector/serve/migration.h"

#include <signal.h>

#define QUIET_NS NS_PER_S /* after which a graph launch is taken to have all its kernels */

bool migration_can_begin(const struct segment *old)
{
    vec_each (process, &old->recorder.open)
        if ((*process)->counts.count && (*process)->heard_ns + QUIET_NS > old->recorder.now)
            return false;
    return true;
}

/* The agent's counters are running totals, and the last that it sent are the new baseline. */
static void repeat_status(const struct segment *old, struct segment *next,
                          const struct process *process)
{
    struct event event = {
        .kind = EVENT_STATUS,
        .pid = process->pid,
        .instance = process->instance,
        .events_lost = process->events_lost,
        .status = {.time_ns = now_ns() - (uint64_t)process->clock_offset_ns,
                   .state = process->has_status ? GPUTAP_COLLECTING : GPUTAP_DORMANT,
                   .flags = process->flags,
                   .cupti_version = process->cupti_version},
        .tail = (const uint8_t *)process->counters,
        .tail_size = sizeof process->counters,
        .stride = sizeof *process->counters,
        .count = COUNT_OF(process->counters),
    };

    snprintf(event.status.reason, sizeof event.status.reason, "%s",
             (const char *)table_key(&old->recorder.dictionary.strings, process->off_reason));
    segment_take_event(next, &event);
}

static void repeat_names(const struct segment *old, struct segment *next,
                         const struct process *process)
{
    const struct table *strings = &old->recorder.dictionary.strings;
    struct event event = {.kind = EVENT_NAME,
                          .pid = process->pid,
                          .instance = process->instance,
                          .events_lost = process->events_lost};

    table_each (id, &process->names) {
        uint32_t name = *(const uint32_t *)table_value(&process->names, id);
        event.definition.id = *(const uint64_t *)table_key(&process->names, id);
        event.tail = table_key(strings, name);
        event.tail_size = table_key_size(strings, name);
        if (name)
            segment_take_event(next, &event);
    }
}

static bool has_ended(const struct process *process)
{
    return process->is_closed || process->flags & GPUTAP_EXITING ||
           (kill((pid_t)process->pid, 0) && errno == ESRCH);
}

/* A process that is read through provider parcagpu has no state, and moves with its next launch. */
void migration_begin(const struct segment *old, struct segment *next)
{
    vec_each (process, &old->recorder.open) {
        if (has_ended(*process) || (*process)->flags & PROCESS_UNWEIGHTED)
            continue;
        repeat_status(old, next, *process);
        repeat_names(old, next, *process);
    }
    next->inherited_bytes = next->recorder.dictionary.bytes;
}

static void route_kernels(struct segment *old, struct segment *next, const struct process *process,
                          const struct event *event)
{
    struct event one = *event;
    struct gputap_kernel kernel;

    one.count = 1;
    one.tail_size = one.stride;
    for (size_t i = 0; i < event->count; i++) {
        event_element(event, i, &kernel, sizeof kernel);
        one.tail = event->tail + i * event->stride;
        segment_take_event(
            join_holds(&old->recorder.join, process, kernel.correlation_id) ? old : next, &one);
    }
}

void migration_route(struct segment *old, struct segment *next, const struct event *event)
{
    const struct process *before = segment_find(old, event->pid);

    if (!before || before->instance != event->instance) {
        segment_take_event(next, event);
        return;
    }

    bool has_moved = event->from_parcagpu || segment_find(next, event->pid);
    if (has_moved && event->kind == EVENT_KERNELS) {
        route_kernels(old, next, before, event);
        return;
    }

    bool is_held = event->kind == EVENT_LAUNCH &&
                   join_holds(&old->recorder.join, before, event->launch.correlation_id);
    if (has_moved && event->kind == EVENT_NAME) /* a graph's kernels in the old one may need it */
        segment_take_event(old, event);
    segment_take_event(has_moved && !is_held ? next : old, event);
}

bool migration_is_over(const struct segment *old)
{
    vec_each (process, &old->recorder.open)
        if (join_is_waiting(*process, old->recorder.now - QUIET_NS))
            return false;
    return !old->recorder.stacks.symbolizer.queries.count;
}
