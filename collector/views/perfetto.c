/* A timeline as a Perfetto trace. Its times are CLOCK_REALTIME, so processes line up. */
#include <zlib.h>

#include "collector/profile/process.h"
#include "collector/timeline/slices.h"
#include "collector/util/escape.h"
#include "collector/util/fail.h"
#include "collector/views/views.h"
#include "perfetto.pb-c.h"

enum {
    STATE_CLEARED = 1,
    NEEDS_STATE = 2,
    PAST_PIDS = 10000000,
    BATCH_BYTES = 256 << 10, /* Perfetto wants a compressed packet to stay below 512 KB */
};

#define FIRST_TRACK_UUID (UINT64_C(1) << 32) /* processes have those below */

struct trace {
    FILE *out;
    struct slices slices;
    struct bytes batch, compressed, names_sent;
    VEC(uint64_t) flows;
    struct table used_pids;
    int32_t *pids; /* by process, as shown */
    bool has_begun, has_failed;
};

/* Traces of one packet each, put together, are a trace. */
static void append_packet(struct bytes *bytes, Perfetto__TracePacket *packet)
{
    Perfetto__Trace one = PERFETTO__TRACE__INIT;

    one.n_packet = 1;
    one.packet = &packet;
    vec_reserve(bytes, bytes->count + perfetto__trace__get_packed_size(&one));
    bytes->count += perfetto__trace__pack(&one, bytes->at + bytes->count);
}

static void write_batch(struct trace *trace)
{
    Perfetto__TracePacket packet = PERFETTO__TRACE_PACKET__INIT;
    uLongf size = compressBound(trace->batch.count);

    vec_reserve(&trace->compressed, size);
    trace->has_failed |=
        compress(trace->compressed.at, &size, trace->batch.at, trace->batch.count) != Z_OK;
    trace->batch.count = 0;
    if (trace->has_failed)
        return;
    packet.has_compressed_packets = true;
    packet.compressed_packets = (ProtobufCBinaryData){size, trace->compressed.at};
    append_packet(&trace->batch, &packet);
    fwrite(trace->batch.at, 1, trace->batch.count, trace->out);
    trace->batch.count = 0;
}

static void put_packet(struct trace *trace, Perfetto__TracePacket *packet)
{
    packet->has_trusted_packet_sequence_id = packet->has_sequence_flags = true;
    packet->trusted_packet_sequence_id = 1;
    packet->sequence_flags = trace->has_begun ? NEEDS_STATE : STATE_CLEARED;
    trace->has_begun = true;
    append_packet(&trace->batch, packet);
    if (trace->batch.count >= BATCH_BYTES)
        write_batch(trace);
}

static void put_descriptor(struct trace *trace, Perfetto__TrackDescriptor *descriptor)
{
    Perfetto__TracePacket packet = PERFETTO__TRACE_PACKET__INIT;

    packet.track_descriptor = descriptor;
    put_packet(trace, &packet);
}

static void put_event(struct trace *trace, int64_t time, Perfetto__TrackEvent *event,
                      Perfetto__InternedData *names)
{
    Perfetto__TracePacket packet = PERFETTO__TRACE_PACKET__INIT;

    packet.has_timestamp = true;
    packet.timestamp = trace->slices.profile->started_unix_ns + (uint64_t)time;
    packet.track_event = event;
    packet.interned_data = names;
    put_packet(trace, &packet);
}

/*
 * Perfetto would merge two hosts' processes of one PID, so the second gets a number that is no PID.
 */
static int32_t shown_pid(struct trace *trace, uint32_t process)
{
    uint32_t pid = trace->slices.profile->processes.at[process].pid;
    size_t used = table_count(&trace->used_pids);

    return (int32_t)(table_intern(&trace->used_pids, &pid, sizeof pid) == used
                         ? pid
                         : PAST_PIDS + process);
}

static void put_process(struct trace *trace, uint32_t id)
{
    const struct profile *profile = trace->slices.profile;
    const struct profiled_process *from = &profile->processes.at[id];
    Perfetto__TrackDescriptor descriptor = PERFETTO__TRACK_DESCRIPTOR__INIT;
    Perfetto__ProcessDescriptor process = PERFETTO__PROCESS_DESCRIPTOR__INIT;
    char *name = printable_text(profile_text(profile, from->name));

    process.pid = trace->pids[id] = shown_pid(trace, id);
    process.process_name =
        format_text("%s%s%s%s", from->rank == NO_ID ? "" : process_title(profile, id).text,
                    from->rank == NO_ID ? "" : ": ", name,
                    from->flags & GPUTAP_SIMULATED ? " (simulated)" : "");
    descriptor.uuid = id + 1;
    descriptor.process = &process;
    put_descriptor(trace, &descriptor);
    free(process.process_name);
    free(name);
}

static void put_track(void *context, const struct track *track)
{
    struct trace *trace = context;
    Perfetto__TrackDescriptor descriptor = PERFETTO__TRACK_DESCRIPTOR__INIT;
    Perfetto__ThreadDescriptor thread = PERFETTO__THREAD_DESCRIPTOR__INIT;

    descriptor.uuid = FIRST_TRACK_UUID + track->id;
    if (track->kind == TRACK_CALLS && !track->lane && trace->slices.profile->files < 2) {
        thread.pid = trace->pids[track->process];
        thread.tid = (int32_t)track->number;
        thread.thread_name = "thread";
        descriptor.thread = &thread;
    } else {
        descriptor.name = (char *)track->name;
        descriptor.has_parent_uuid = true;
        descriptor.parent_uuid = track->process + 1;
    }
    put_descriptor(trace, &descriptor);
}

/* An arrow is known by the operation that it ends at. */
static void add_flows(struct trace *trace, const struct slice *slice, Perfetto__TrackEvent *event)
{
    const struct timeline *timeline = &trace->slices.profile->timeline;

    trace->flows.count = 0;
    if (slice->call) {
        for (uint32_t i = 0; i < slice->call->operations; i++)
            vec_push(&trace->flows, timeline->by_call.at[slice->call->first + i] + UINT64_C(1));
        event->n_flow_ids = trace->flows.count;
    } else if (slice->operation && slice->operation->call != NO_ID &&
               timeline->calls.at[slice->operation->call].span.end >= trace->slices.visible.start) {
        vec_push(&trace->flows, (uint64_t)(slice->operation - timeline->operations.at) + 1);
        event->n_terminating_flow_ids = 1;
    }
    event->flow_ids = event->terminating_flow_ids = trace->flows.at;
}

static bool is_first_use(struct trace *trace, uint32_t name)
{
    while (trace->names_sent.count <= name)
        vec_push(&trace->names_sent, false);

    bool is_first = !trace->names_sent.at[name];
    trace->names_sent.at[name] = true;
    return is_first;
}

static void put_slice(void *context, const struct slice *slice)
{
    struct trace *trace = context;
    Perfetto__TrackEvent begin = PERFETTO__TRACK_EVENT__INIT, end = PERFETTO__TRACK_EVENT__INIT;
    Perfetto__DebugAnnotation annotations[COUNT_OF(slice->details)],
        *pointers[COUNT_OF(slice->details)];
    Perfetto__InternedData names = PERFETTO__INTERNED_DATA__INIT;
    Perfetto__EventName name = PERFETTO__EVENT_NAME__INIT, *first_name = &name;

    for (size_t i = 0; i < slice->detail_count; i++) {
        pointers[i] = &annotations[i];
        perfetto__debug_annotation__init(pointers[i]);
        annotations[i].name = (char *)slice->details[i].name;
        annotations[i].string_value = (char *)slice->details[i].text;
        annotations[i].has_int_value = !slice->details[i].text;
        annotations[i].int_value = slice->details[i].number;
    }
    name.iid = slice->name + 1;
    name.name = (char *)table_key(&trace->slices.texts, slice->name);
    names.n_event_names = 1;
    names.event_names = &first_name;

    begin.type = PERFETTO__TRACK_EVENT__TYPE__TYPE_SLICE_BEGIN;
    begin.track_uuid = end.track_uuid = FIRST_TRACK_UUID + slice->track;
    begin.has_name_iid = true;
    begin.name_iid = name.iid;
    begin.n_categories = 1;
    begin.categories = (char **)&slice->category;
    begin.n_debug_annotations = slice->detail_count;
    begin.debug_annotations = pointers;
    add_flows(trace, slice, &begin);
    put_event(trace, slice->span.start, &begin, is_first_use(trace, slice->name) ? &names : NULL);

    end.type = PERFETTO__TRACK_EVENT__TYPE__TYPE_SLICE_END;
    put_event(trace, slice->span.end, &end, NULL);
}

int view_perfetto(FILE *out, const struct report *report, const struct view_options *options)
{
    const struct profile *profile = report->estimate.profile;
    struct trace trace = {
        out,
        {profile, options->full_names, 0, put_track, put_slice, .context = &trace},
        .pids = allocate(profile->processes.count, sizeof(int32_t))};

    for (uint32_t id = 0; id < profile->processes.count; id++)
        if (profile->processes.at[id].kept)
            put_process(&trace, id);
    slices_visit(&trace.slices);
    if (trace.batch.count)
        write_batch(&trace);
    slices_free(&trace.slices);
    vec_free(&trace.batch);
    vec_free(&trace.compressed);
    vec_free(&trace.names_sent);
    vec_free(&trace.flows);
    table_free(&trace.used_pids);
    free(trace.pids);
    return trace.has_failed ? fail(-ENOMEM, "cannot compress: out of memory") : 0;
}
