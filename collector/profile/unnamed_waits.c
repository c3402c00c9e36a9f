#include "collector/profile/unnamed_waits.h"

enum {
    RECENT_ENDS = 256
};

/*
 * An event is complete when the work that was last in its stream at its recording has ended. So
 * each recording or wait, whichever the trace has, notes that end for all of the process's streams.
 */
struct process_waits {
    struct ids changed; /* streams that have had work since then */
    VEC(int64_t) ends;  /* the latest, in a ring */
    uint64_t noted, waits;
};

struct stream_waits {
    int64_t end;
    uint64_t waits; /* its process's, when it last had work */
    bool is_changed;
};

static void note_ends(struct process_waits *process, struct stream_waits *streams)
{
    vec_each (id, &process->changed) {
        process->ends.count = MIN(process->noted + 1, RECENT_ENDS);
        vec_reserve(&process->ends, process->ends.count);
        process->ends.at[process->noted++ % RECENT_ENDS] = streams[*id].end;
        streams[*id].is_changed = false;
    }
    process->changed.count = 0;
}

/* The operation cannot have waited for an end that came after its own start. */
static void hold_back(struct operation *operation, const struct process_waits *process)
{
    vec_each (end, &process->ends)
        if (*end <= operation->span.start)
            operation->ready = MAX(operation->ready, *end);
    operation->released = MAX(operation->released, operation->ready);
}

static void submit(const struct timeline *timeline, const struct call *call,
                   struct process_waits *process, struct stream_waits *streams)
{
    struct operation *first = operation_of(timeline, call, 0);
    struct stream_waits *stream = &streams[first->stream];

    if (stream->waits != process->waits)
        hold_back(first, process);
    if (!stream->is_changed)
        vec_push(&process->changed, first->stream);
    stream->is_changed = true;
    stream->waits = process->waits;
    for (uint32_t i = 0; i < call->operations; i++)
        stream->end = MAX(stream->end, operation_of(timeline, call, i)->span.end);
}

void unnamed_waits_apply(struct profile *profile)
{
    const struct timeline *timeline = &profile->timeline;
    struct process_waits *processes = allocate(profile->processes.count, sizeof *processes);
    struct stream_waits *streams = allocate(table_count(&timeline->streams), sizeof *streams);

    vec_each (call, &timeline->calls) {
        uint32_t id = owned_at(&timeline->threads, call->thread)->process;

        if (!is_imported(profile, id))
            continue;
        if (call->operations)
            submit(timeline, call, &processes[id], streams);
        else if (call->kind == GPUTAP_CALL_RECORD_EVENT || call->kind == GPUTAP_CALL_WAIT_EVENT)
            note_ends(&processes[id], streams);
        processes[id].waits += call->kind == GPUTAP_CALL_WAIT_EVENT;
    }
    for (size_t id = 0; id < profile->processes.count; id++) {
        vec_free(&processes[id].changed);
        vec_free(&processes[id].ends);
    }
    free(processes);
    free(streams);
}
