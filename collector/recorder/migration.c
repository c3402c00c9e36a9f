#include "collector/recorder/migration.h"

#include <signal.h>

#include "collector/recorder/state.h"

#define QUIET_NS NS_PER_S /* after which a graph launch is taken to have all its kernels */

/* The process that is open under this PID, or NULL. */
static struct process *open_process(const struct recorder *recorder, uint32_t pid)
{
    struct process *process = latest_life(recorder, pid);

    return process && !process->is_closed ? process : NULL;
}

bool migration_can_begin(const struct recorder *old)
{
    vec_each (process, &old->open)
        if ((*process)->counts.count && (*process)->heard_ns + QUIET_NS > old->now)
            return false;
    return true;
}

/* The agent's counters are running totals, and the last that it sent are the new baseline. */
static void repeat_status(const struct recorder *old, struct recorder *next,
                          const struct process *process)
{
    struct event event = {
        .kind = EVENT_STATUS,
        .pid = process->pid,
        .instance = process->instance,
        .events_lost = process->events_lost,
        .has_front = process->flags & PROCESS_HAS_FRONT,
        .status = {.time_ns = now_ns() - (uint64_t)process->clock_offset_ns,
                   .state = process->has_status ? GPUTAP_COLLECTING : GPUTAP_DORMANT,
                   .flags = process->flags,
                   .cupti_version = process->cupti_version,
                   .note = process->note_id,
                   .leaked_bytes = process->leaked_bytes,
                   .leak_limit_bytes = process->leak_limit_bytes},
        .tail = (const uint8_t *)process->counters,
        .tail_size = sizeof process->counters,
        .stride = sizeof *process->counters,
        .count = COUNT_OF(process->counters),
    };

    snprintf(event.status.reason, sizeof event.status.reason, "%s",
             (const char *)table_key(&old->dictionary.strings, process->off_reason));
    recorder_take_event(next, &event);
}

static void repeat_names(const struct recorder *old, struct recorder *next,
                         const struct process *process)
{
    const struct table *strings = &old->dictionary.strings;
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
            recorder_take_event(next, &event);
    }
}

/* The agent's count of kernels sent will have these, and `next` must not take them for lost. */
static void note_kept_behind(const struct recorder *next, uint32_t pid, uint64_t kernels)
{
    struct process *process = open_process(next, pid);

    if (process && !(process->flags & PROCESS_UNWEIGHTED))
        process->amounts[COUNT_EARLIER] += kernels;
}

static bool has_ended(const struct process *process)
{
    return process->is_closed || process->flags & GPUTAP_EXITING ||
           (kill((pid_t)process->pid, 0) && errno == ESRCH);
}

/* A process that is read through provider parcagpu has no state, and moves with its next launch. */
void migration_begin(const struct recorder *old, struct recorder *next)
{
    vec_each (process, &old->open) {
        if (has_ended(*process) || (*process)->flags & PROCESS_UNWEIGHTED)
            continue;
        (*process)->has_moved = true;
        repeat_status(old, next, *process);
        repeat_names(old, next, *process);
        note_kept_behind(next, (*process)->pid, (*process)->kernels_since_status);
    }
}

static void route_kernels(struct recorder *old, struct recorder *next,
                          const struct process *process, const struct event *event)
{
    struct event one = *event;
    struct gputap_kernel kernel;

    one.count = 1;
    one.tail_size = one.stride;
    for (size_t i = 0; i < event->count; i++) {
        event_element(event, i, &kernel, sizeof kernel);
        one.tail = event->tail + i * event->stride;

        bool is_held = join_holds(&old->join, process, kernel.correlation_id);
        recorder_take_event(is_held ? old : next, &one);
        if (is_held)
            note_kept_behind(next, process->pid, 1);
    }
}

void migration_route(struct recorder *old, struct recorder *next, const struct event *event)
{
    const struct process *before = latest_life(old, event->pid);

    if (!is_open_life_of(before, event->instance)) {
        recorder_take_event(next, event);
        return;
    }

    bool has_moved = event->from_parcagpu || open_process(next, event->pid);
    if (has_moved && event->kind == EVENT_KERNELS) {
        route_kernels(old, next, before, event);
        return;
    }

    bool is_held =
        event->kind == EVENT_LAUNCH && join_holds(&old->join, before, event->launch.correlation_id);
    if (has_moved && event->kind == EVENT_NAME) /* a graph's kernels in `old` may need the name */
        recorder_take_event(old, event);
    recorder_take_event(has_moved && !is_held ? next : old, event);
}

bool migration_is_over(const struct recorder *old)
{
    vec_each (process, &old->open)
        if (join_is_waiting(*process, old->now - QUIET_NS))
            return false;
    return !old->stacks.symbolizer.queries.count;
}
