#include "collector/timeline/slices.h"

#include "collector/profile/process.h"
#include "collector/profile/source.h"
#include "collector/util/demangle.h"
#include "collector/util/escape.h"

enum {
    MOST_LANES = 256
};

struct lane {
    uint32_t track, process;
    int64_t end;
};

struct lanes {
    VEC_FIELDS(struct lane);
};

const char *stream_kind_name(enum gputap_stream_kind kind)
{
    static const char *const names[] = {"unknown", "blocking", "non-blocking", "legacy default"};
    return names[kind];
}

/* Frees the text. */
static uint32_t intern(struct slices *slices, char *text)
{
    char *printable = printable_text(text);
    uint32_t id = table_intern(&slices->texts, printable, strlen(printable));

    free(printable);
    free(text);
    return id;
}

static char *describe_track(const struct timeline *timeline, struct track *track, uint32_t id)
{
    if (track->kind == TRACK_QUEUE) {
        const struct queue_key *queue = queue_at(timeline, id);
        const struct owned *gpu = owned_at(&timeline->gpus, queue->gpu);
        *track = (struct track){track->id,   track->kind,   gpu->process,
                                gpu->number, queue->number, .lane = track->lane};
        return format_text("GPU %u %s queue %u", gpu->number,
                           queue->is_for_copies ? "copy" : "hardware", queue->number);
    }

    const struct owned *owner =
        owned_at(track->kind == TRACK_STREAM ? &timeline->streams : &timeline->threads, id);
    track->process = owner->process;
    track->number = owner->number;
    if (track->kind != TRACK_STREAM)
        return format_text("thread %u%s", owner->number,
                           track->kind == TRACK_RANGES ? " NVTX" : "");

    const struct stream *stream = stream_at(timeline, id);
    track->device = owned_at(&timeline->gpus, stream->gpu)->number;
    return format_text("GPU %u stream %u (%s, priority %d)", track->device, owner->number,
                       stream_kind_name(stream->kind), stream->priority);
}

static void emit(struct slices *slices, enum track_kind kind, uint32_t id, struct slice *slice)
{
    uint32_t key[] = {kind, id};
    struct lanes *lanes = table_get(&slices->rows, key, sizeof key);
    size_t lane = 0;

    while (lane < lanes->count && lane + 1 < MOST_LANES && lanes->at[lane].end > slice->span.start)
        lane++;
    if (lane == lanes->count) {
        struct track track = {slices->tracks++, kind, .lane = (uint32_t)lane};
        char *name = describe_track(&slices->profile->timeline, &track, id);

        track.name = name;
        slices->on_track(slices->context, &track);
        vec_push(lanes, (struct lane){track.id, track.process, 0});
        free(name);
    }
    lanes->at[lane].end = slice->span.end;
    slice->track = lanes->at[lane].track;

    struct slice placed = *slice;
    placed.span = on_jobs_clock(slices->profile, lanes->at[lane].process, slice->span);
    slices->on_slice(slices->context, &placed);
}

static void add_number(struct slice *slice, const char *name, int64_t number, bool is_own)
{
    slice->details[slice->detail_count++] = (struct detail){name, NULL, number, is_own};
}

static void add_text(struct slice *slice, const char *name, const char *text)
{
    if (*text)
        slice->details[slice->detail_count++] = (struct detail){name, text, 0, false};
}

/* Call it after naming the slice, since a new text moves the others. */
static void add_source(struct slices *slices, struct slice *slice, uint32_t stack)
{
    uint32_t *known = table_get(&slices->sources, &stack, sizeof stack); /* its id, plus 1 */

    if (!*known)
        *known =
            intern(slices, source_label(slices->profile, source_of(slices->profile, stack))) + 1;
    add_text(slice, "source", table_key(&slices->texts, *known - 1));
}

/* The prefix, which is a constant, and then a string of the profile. */
static uint32_t name_of(struct slices *slices, const char *prefix, uint32_t string, bool is_kernel)
{
    uint64_t key[] = {(uintptr_t)prefix, (uint64_t)string << 1 | is_kernel};
    uint32_t *known = table_get(&slices->names, key, sizeof key); /* its id, plus 1 */

    if (!*known) {
        const char *whole = is_kernel ? profile_kernel_name(slices->profile, string)
                                      : profile_text(slices->profile, string);
        char *shown = is_kernel && !slices->full_names ? shorten(whole) : format_text("%s", whole);
        *known = intern(slices, format_text("%s%s", prefix, shown)) + 1;
        free(shown);
    }
    return *known - 1;
}

static void visit_call(struct slices *slices, const struct call *call)
{
    static const char *const categories[] = {"",         "launch",      "launch", "copy",
                                             "memset",   "synchronize", "event",  "event",
                                             "allocate", "tracing"};
    const struct profile *profile = slices->profile;
    struct slice slice = {.span = call->span, .category = categories[call->kind], .call = call};

    if (call->kind == GPUTAP_CALL_LAUNCH)
        slice.name = name_of(slices, "launch ", profile->strata.at[call->subject].site.name, true);
    else if (call->kind == GPUTAP_CALL_GRAPH_LAUNCH)
        slice.name = name_of(slices, "launch graph", 0, false);
    else
        slice.name = name_of(slices, call->kind == GPUTAP_CALL_TRACING ? "gputap's tracing" : "",
                             call->subject, false);
    if (call->kind == GPUTAP_CALL_GRAPH_LAUNCH)
        add_number(&slice, "graph", profile->strata.at[call->subject].site.graph_id, false);
    if (call->stream != NO_ID)
        add_number(&slice, "stream", owned_at(&profile->timeline.streams, call->stream)->number,
                   false);
    if (call->event != NO_ID)
        add_number(&slice, "event", call->event + 1, false);
    if (call->correlation_id)
        add_number(&slice, "correlation_id", call->correlation_id, true);
    add_source(slices, &slice, call->stack);
    emit(slices, TRACK_CALLS, call->thread, &slice);
}

static const char *copy_name(const struct operation *copy)
{
    if (is_host_memory(copy->from))
        return is_host_memory(copy->to) ? "copy host to host" : "copy host to device";
    return is_host_memory(copy->to) ? "copy device to host" : "copy device to device";
}

static void visit_operation(struct slices *slices, const struct operation *operation)
{
    static const char *const categories[] = {"", "kernel", "copy", "memset"};
    static const char *const memories[] = {"", "pageable", "pinned", "device", "managed", "peer"};
    const struct timeline *timeline = &slices->profile->timeline;
    const struct variant_fields *variant = &slices->profile->variants.at[operation->variant].fields;
    struct slice slice = {
        .span = operation->span, .category = categories[operation->kind], .operation = operation};
    uint32_t process = owned_at(&timeline->streams, operation->stream)->process;
    bool has_queue = !(slices->profile->processes.at[process].flags & PROCESS_LACKS_QUEUES);
    char grid[40], block[40];

    if (operation->kind == GPUTAP_OPERATION_KERNEL) {
        slice.name = name_of(slices, "", variant->name, true);
        slice.kernel = profile_kernel_name(slices->profile, variant->name);
        snprintf(grid, sizeof grid, "%ux%ux%u", variant->grid[0], variant->grid[1],
                 variant->grid[2]);
        snprintf(block, sizeof block, "%ux%ux%u", variant->block[0], variant->block[1],
                 variant->block[2]);
        add_text(&slice, "grid", grid);
        add_text(&slice, "block", block);
        add_number(&slice, "registers", variant->registers, false);
        add_number(&slice, "shared_bytes", variant->shared_bytes, false);
    } else {
        slice.name = name_of(
            slices, operation->kind == GPUTAP_OPERATION_COPY ? copy_name(operation) : "memset", 0,
            false);
        add_number(&slice, "bytes", (int64_t)operation->bytes, false);
        add_text(&slice, "from", memories[operation->from]);
        add_text(&slice, "to", memories[operation->to]);
    }
    add_number(&slice, "stream", variant->stream, false);
    if (has_queue)
        add_number(&slice, "queue", queue_at(timeline, operation->queue)->number, false);
    if (operation->graph_id)
        add_number(&slice, "graph", operation->graph_id, false);
    add_number(&slice, "correlation_id", operation->correlation_id, true);
    if (operation->call != NO_ID) {
        const struct call *call = &timeline->calls.at[operation->call];
        add_number(&slice, "launch_to_start_ns", operation->span.start - call->span.start, true);
        add_source(slices, &slice, call->stack);
    }
    emit(slices, TRACK_STREAM, operation->stream, &slice);
    slice.operation = NULL;
    if (has_queue)
        emit(slices, TRACK_QUEUE, operation->queue, &slice);
}

static bool is_shown(const struct slices *slices, struct span span)
{
    return span.end >= slices->visible.start && span.start < slices->visible.end;
}

/* Ends the visible span before the item that would be one too many. Items start with a span. */
static void limit_visible(struct slices *slices, const void *items, size_t count, size_t size)
{
    for (size_t i = 0, shown = 0; i < count && slices->most; i++) {
        struct span span = *(const struct span *)((const char *)items + i * size);

        if (is_shown(slices, span) && ++shown > slices->most) {
            slices->visible.end = span.start;
            slices->is_cut = true;
            return;
        }
    }
}

static int64_t as_moment(struct optional seconds, int64_t fallback)
{
    return seconds.is_set ? (int64_t)MIN(seconds.value * 1e9, 1e18) : fallback;
}

void slices_visit(struct slices *slices)
{
    const struct profile *profile = slices->profile;
    const struct timeline *timeline = &profile->timeline;

    slices->rows.value_size = sizeof(struct lanes);
    slices->names.value_size = slices->sources.value_size = sizeof(uint32_t);
    slices->visible = (struct span){as_moment(profile->filter->from, INT64_MIN),
                                    as_moment(profile->filter->to, INT64_MAX)};
    limit_visible(slices, timeline->calls.at, timeline->calls.count, sizeof *timeline->calls.at);
    limit_visible(slices, timeline->ranges.at, timeline->ranges.count, sizeof *timeline->ranges.at);
    limit_visible(slices, timeline->operations.at, timeline->operations.count,
                  sizeof *timeline->operations.at);

    vec_each (range, &timeline->ranges)
        if (is_shown(slices, range->span))
            emit(slices, TRACK_RANGES, range->thread,
                 &(struct slice){.span = span_common(range->span, slices->visible),
                                 .category = "range",
                                 .name = name_of(slices, "", range->name, false)});
    vec_each (call, &timeline->calls)
        if (is_shown(slices, call->span))
            visit_call(slices, call);
    vec_each (operation, &timeline->operations) {
        const struct variant *variant = &profile->variants.at[operation->variant];
        if (is_shown(slices, operation->span) && variant->name_kept &&
            filter_keeps_place(profile->filter, variant->fields.device, variant->fields.stream))
            visit_operation(slices, operation);
    }
}

void slices_free(struct slices *slices)
{
    table_each (id, &slices->rows)
        free(((struct lanes *)table_value(&slices->rows, id))->at);
    table_free(&slices->rows);
    table_free(&slices->texts);
    table_free(&slices->names);
    table_free(&slices->sources);
}
