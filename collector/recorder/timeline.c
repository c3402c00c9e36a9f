#include "collector/recorder/timeline.h"

#define QUIET_NS (250 * NS_PER_MS)
#define LONGEST_NS (86400 * NS_PER_S)

enum {
    MOST_ENTRIES = 40000000 /* reading them takes about 100 bytes each */
};

static bool is_after(uint32_t id, uint32_t other)
{
    return (int32_t)(id - other) > 0;
}

static bool admit(struct timeline_recorder *timeline, struct process *process, uint64_t start_ns,
                  uint64_t end_ns)
{
    if (!start_ns || end_ns - start_ns > LONGEST_NS) {
        process->amounts[LOST_TIMELINE_UNTIMED]++;
        return false;
    }
    if (timeline->count == MOST_ENTRIES) {
        process->amounts[LOST_TIMELINE_LIMIT]++;
        return false;
    }
    timeline->count++;
    return true;
}

static void write_entries(struct timeline_recorder *timeline, const struct process *process,
                          enum record_type type, size_t width)
{
    entries_write(&timeline->entries, timeline->dictionary->writer, type, process->id, width);
}

static void add_call(struct timeline_recorder *timeline, struct process *process,
                     const struct gputap_call *call)
{
    bool is_launch = call->kind == GPUTAP_CALL_LAUNCH || call->kind == GPUTAP_CALL_GRAPH_LAUNCH;
    uint32_t subject = process_name(process, call->site.name);
    struct timeline_state *state = &process->timeline;

    if (is_launch)
        subject = dictionary_site(timeline->dictionary, process, &call->site, subject);
    if (subject == NO_ID || !admit(timeline, process, call->start_ns, call->end_ns))
        return;
    if (call->kind <= GPUTAP_CALL_MEMSET &&
        (!state->has_calls || is_after(call->correlation_id, state->last_call))) {
        state->has_calls = true;
        state->last_call = call->correlation_id;
        state->awaits_last_call = is_launch && is_after(state->last_call, state->last_operation);
    }

    uint64_t fields[CALL_FIELDS] = {
        [ENTRY_START] = call->start_ns,
        [ENTRY_CORRELATION] = call->correlation_id,
        [ENTRY_DURATION] = call->end_ns - call->start_ns,
        [ENTRY_KIND] = call->kind,
        [CALL_THREAD] = call->tid,
        [CALL_SUBJECT] = subject,
        [CALL_STACK] = stack_of_place(process, call->place),
        [CALL_STREAM] = call->stream,
        [CALL_EVENT] = call->event,
    };
    entries_add(&timeline->entries, fields, CALL_FIELDS);
}

/*
 * After the cut-off the agent goes on tracing, which keeps the last graphs' times from going stale.
 */
static void add_operation(struct timeline_recorder *timeline, struct process *process,
                          const struct gputap_operation *operation, uint64_t now)
{
    const struct gputap_kernel *run = &operation->run;
    struct timeline_state *state = &process->timeline;

    if (process->is_cut_off && is_after(run->correlation_id, state->last_call))
        return;
    if (!state->heard_ns || is_after(run->correlation_id, state->last_operation))
        state->last_operation = run->correlation_id;
    state->awaits_last_call &= state->last_operation != state->last_call;
    state->heard_ns = now;

    uint32_t variant =
        dictionary_variant(timeline->dictionary, process, run, process_name(process, run->name));
    if (variant == NO_ID || !admit(timeline, process, run->start_ns, run->end_ns))
        return;

    uint64_t fields[OPERATION_FIELDS] = {
        [ENTRY_START] = run->start_ns,
        [ENTRY_CORRELATION] = run->correlation_id,
        [ENTRY_DURATION] = run->end_ns - run->start_ns,
        [ENTRY_KIND] = operation->kind,
        [OPERATION_VARIANT] = variant,
        [OPERATION_QUEUE] = (uint64_t)operation->queue << 1 | !!operation->is_copy_queue,
        [OPERATION_GRAPH] = run->graph_id,
        [OPERATION_BYTES] = operation->bytes,
        [OPERATION_FROM] = operation->from,
        [OPERATION_TO] = operation->to,
    };
    entries_add(&timeline->entries, fields, OPERATION_FIELDS);
}

static void add_range(struct timeline_recorder *timeline, struct process *process,
                      const struct gputap_range *range)
{
    uint64_t start_ns = range->start_ns ?: range->end_ns, end_ns = range->end_ns ?: range->start_ns;

    if (!admit(timeline, process, start_ns, end_ns))
        return;

    uint64_t fields[RANGE_FIELDS] = {
        [ENTRY_START] = start_ns,
        [ENTRY_DURATION] = end_ns - start_ns,
        [ENTRY_KIND] = (range->start_ns ? RANGE_PUSHED : 0) | (range->end_ns ? RANGE_POPPED : 0),
        [RANGE_THREAD] = range->tid,
        [RANGE_NAME] =
            dictionary_string(timeline->dictionary, process, range->name, sizeof range->name),
    };
    entries_add(&timeline->entries, fields, RANGE_FIELDS);
}

static void add_stream(struct timeline_recorder *timeline, struct process *process,
                       const struct gputap_stream *stream)
{
    struct writer *writer = timeline->dictionary->writer;
    uint32_t fields[] = {process->id, stream->stream, stream->kind, (uint32_t)stream->priority};

    if (!admit(timeline, process, 1, 1))
        return;
    writer_words(writer, fields, sizeof fields);
    writer_finish_record(writer, RECORD_STREAM);
}

void timeline_take_event(struct timeline_recorder *timeline, struct process *process,
                         const struct event *event, uint64_t now)
{
    bool takes_host = process->has_status && !process->is_cut_off;
    union {
        struct gputap_call call;
        struct gputap_operation operation;
        struct gputap_range range;
        struct gputap_stream stream;
    } element;

    if (event->kind == EVENT_STREAMS) {
        for (size_t i = 0; i < event->count; i++) {
            event_element(event, i, &element, sizeof element.stream);
            add_stream(timeline, process, &element.stream);
        }
    } else if (event->kind == EVENT_CALLS && takes_host) {
        timeline->first_call_ns = timeline->first_call_ns ?: now;
        for (size_t i = 0; i < event->count; i++) {
            event_element(event, i, &element, sizeof element.call);
            add_call(timeline, process, &element.call);
        }
        write_entries(timeline, process, RECORD_CALLS, CALL_FIELDS);
    } else if (event->kind == EVENT_OPERATIONS && process->has_status) {
        for (size_t i = 0; i < event->count; i++) {
            event_element(event, i, &element, sizeof element.operation);
            add_operation(timeline, process, &element.operation, now);
        }
        write_entries(timeline, process, RECORD_OPERATIONS, OPERATION_FIELDS);
    } else if (event->kind == EVENT_RANGES && takes_host) {
        for (size_t i = 0; i < event->count; i++) {
            event_element(event, i, &element, sizeof element.range);
            add_range(timeline, process, &element.range);
        }
        write_entries(timeline, process, RECORD_RANGES, RANGE_FIELDS);
    }
}

bool timeline_is_waiting(const struct process *process, uint64_t now)
{
    const struct timeline_state *state = &process->timeline;

    return !(process->flags & GPUTAP_EXITING) && state->has_calls &&
           (state->awaits_last_call || now < state->heard_ns + QUIET_NS);
}
