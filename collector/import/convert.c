#include "collector/import/convert.h"

#include "collector/import/heading.h"
#include "collector/import/host_samples.h"
#include "collector/recording/entries.h"

enum {
    FULL_LIST_BYTES = 64 << 10
};

/* The entries of one type of record. */
struct list {
    enum record_type type;
    size_t width;
    struct entries entries;
};

struct converter {
    const struct trace *trace;
    struct writer *writer;
    struct catalog catalog;
    struct submissions submissions;
    struct nesting nesting;
    struct host_sampler sampler;
    uint32_t *variants;     /* the recording's numbers for the trace's */
    struct table functions; /* a call's name to its kind plus 1, a uint8_t */
    struct list calls, operations, ranges;
    struct writer scratch; /* for a list within a record */
    bool is_capturing;     /* a graph, whose launches run nothing yet */
    uint64_t unfinished;   /* other launches, whose kernels the trace lacks */
};

static void write_list(struct converter *converter, struct list *list)
{
    entries_write(&list->entries, converter->writer, list->type, TRACE_PROCESS, list->width);
}

static void add_entry(struct converter *converter, struct list *list, uint64_t *fields,
                      int64_t start, int64_t end)
{
    fields[ENTRY_START] = (uint64_t)converter->trace->unix_ns + (uint64_t)start;
    fields[ENTRY_DURATION] = (uint64_t)(end - start);
    entries_add(&list->entries, fields, list->width);
    if (list->entries.list.record.count >= FULL_LIST_BYTES)
        write_list(converter, list);
}

static void finish_list(struct converter *converter, struct list *list)
{
    write_list(converter, list);
    writer_free(&list->entries.list);
}

static void write_scratch(struct converter *converter)
{
    writer_bytes(converter->writer, converter->scratch.record.at, converter->scratch.record.count);
    converter->scratch.record.count = 0;
}

static uint32_t string_of(struct converter *converter, uint32_t text)
{
    return catalog_string(&converter->catalog, trace_text(converter->trace, text));
}

/* A tick of no length for each launch keeps the counts exact under --from and --to. */
static uint32_t count_launch(struct converter *converter, const struct submission *launch,
                             int64_t time)
{
    uint32_t variant = converter->variants[converter->trace->gpu.at[launch->first_kernel].variant];
    const struct variant_fields *kernel = table_key(&converter->catalog.variants, variant);
    uint32_t site = catalog_site(&converter->catalog, kernel->name, launch->graph_id);

    writer_number(converter->writer, TRACE_PROCESS);
    writer_number(converter->writer, (uint64_t)time);
    writer_number(converter->writer, 0);
    writer_number(converter->writer, !launch->graph_id);
    writer_number(converter->writer, !!launch->graph_id);
    writer_number(&converter->scratch, site);
    writer_number(&converter->scratch, 1);
    write_scratch(converter);
    writer_finish_record(converter->writer, RECORD_TICK);
    return site;
}

/* With no call to stand in for it, such a launch is written as a sample. Returns its kernels. */
static uint64_t write_unseen_launch(struct converter *converter, const struct submission *launch)
{
    const struct gpu_event *events = converter->trace->gpu.at;
    int64_t start = events[launch->first_kernel].start, last_end = start;
    uint32_t site = count_launch(converter, launch, start);
    uint64_t kernels = 0;

    for (uint32_t id = launch->first_kernel; id != NO_ID;
         id = converter->submissions.next_kernels[id], kernels++) {
        writer_number(&converter->scratch, converter->variants[events[id].variant]);
        writer_signed(&converter->scratch, events[id].start - last_end);
        writer_number(&converter->scratch, (uint64_t)(events[id].end - events[id].start));
        last_end = events[id].end;
    }
    writer_number(converter->writer, site);
    writer_number(converter->writer, 0);
    writer_number(converter->writer, (uint64_t)start);
    writer_number(converter->writer, WEIGHT_UNIT);
    write_scratch(converter);
    writer_finish_record(converter->writer, RECORD_SAMPLE);
    return kernels;
}

static void write_amount(struct converter *converter, enum record_type type, const char *name,
                         uint64_t amount)
{
    if (!amount)
        return;

    uint32_t fields[] = {TRACE_PROCESS, catalog_string(&converter->catalog, name)};
    writer_words(converter->writer, fields, sizeof fields);
    writer_number(converter->writer, amount);
    writer_finish_record(converter->writer, type);
}

static void write_gpu_events(struct converter *converter)
{
    const struct trace *trace = converter->trace;
    uint64_t unseen = 0;

    for (size_t i = 0; i < trace->gpu.count; i++) {
        const struct gpu_event *event = &trace->gpu.at[i];
        const struct submission *submission = submission_of_event(&converter->submissions, i);
        uint64_t fields[OPERATION_FIELDS] = {
            [ENTRY_CORRELATION] = event->correlation_id,
            [ENTRY_KIND] = event->kind,
            [OPERATION_VARIANT] = converter->variants[event->variant],
            [OPERATION_QUEUE] = event->queue,
            [OPERATION_GRAPH] = submission->graph_id,
            [OPERATION_BYTES] = event->bytes,
            [OPERATION_FROM] = event->from,
            [OPERATION_TO] = event->to,
        };

        add_entry(converter, &converter->operations, fields, event->start, event->end);
        if (!submission->call && submission->first_kernel == i)
            unseen += write_unseen_launch(converter, submission);
    }
    write_amount(converter, RECORD_COUNTER, KERNELS_WITHOUT_LAUNCH, unseen);
}

/* NO_ID unless the launch is of a collective. Its kernel's name is the last resort for its kind. */
static uint32_t collective_frame(struct converter *converter, const struct submission *launch)
{
    const struct trace *trace = converter->trace;
    const struct gpu_event *kernel = &trace->gpu.at[launch->first_kernel];
    const char *name = trace_text(trace, trace_variant(trace, kernel->variant)->name);
    struct collective_call call = trace_detail(trace, kernel->detail)->collective;
    struct frame_fields frame = {.kind = GPUTAP_FRAME_COLLECTIVE};

    if (launch->graph_id || !is_collective_kernel(name))
        return NO_ID;
    nesting_describe(&converter->nesting, launch->call->thread, &call);
    frame.name = catalog_string(&converter->catalog, call.kind ? trace_text(trace, call.kind)
                                                               : collective_kind_in(name));
    frame.file = string_of(converter, call.communicator);
    frame.position = (uint32_t)call.members;
    return frame.name ? catalog_frame(&converter->catalog, frame, call.bytes) : NO_ID;
}

static uint8_t kind_by_name(struct converter *converter, const struct host_event *call)
{
    uint8_t *known = table_get(&converter->functions, &call->name, sizeof call->name);

    if (!*known)
        *known = call_kind_named(trace_text(converter->trace, call->name)) + 1;
    return *known - 1;
}

static void follow_capture(struct converter *converter, const char *function)
{
    if (strstr(function, "BeginCapture"))
        converter->is_capturing = true;
    else if (strstr(function, "EndCapture"))
        converter->is_capturing = false;
}

/* What the GPU did for a call says best what it is: old profilers name newer calls "INVALID". */
static void write_call(struct converter *converter, const struct host_event *call)
{
    const struct submission *work =
        submission_of_call(&converter->submissions, converter->trace, call);
    uint8_t kind = work ? work->kind : kind_by_name(converter, call);
    uint64_t fields[CALL_FIELDS] = {
        [ENTRY_CORRELATION] = call->link ?: UINT32_MAX, /* so that no operation's 0 matches it */
        [ENTRY_KIND] = kind,
        [CALL_THREAD] = trace_thread(converter->trace, call->thread)->tid,
    };
    uint32_t collective = NO_ID;

    if (!kind)
        follow_capture(converter, trace_text(converter->trace, call->name));
    if (!kind || (work && work->call != call))
        return;
    if (kind > GPUTAP_CALL_GRAPH_LAUNCH) {
        fields[CALL_SUBJECT] = string_of(converter, call->name);
    } else if (work) {
        fields[CALL_SUBJECT] = count_launch(converter, work, call->start);
        collective = collective_frame(converter, work);
    } else {
        converter->unfinished += !converter->is_capturing;
        return;
    }
    if (kind == GPUTAP_CALL_SYNCHRONIZE ||
        (kind == GPUTAP_CALL_COPY && work && work->end <= call->end))
        converter->sampler.wait = call;
    fields[CALL_STACK] = nesting_stack(&converter->nesting, call->thread, collective);
    add_entry(converter, &converter->calls, fields, call->start, call->end);
}

static void write_range(struct converter *converter, const struct host_event *range)
{
    uint64_t fields[RANGE_FIELDS] = {
        [ENTRY_KIND] = RANGE_PUSHED | RANGE_POPPED,
        [RANGE_THREAD] = trace_thread(converter->trace, range->thread)->tid,
        [RANGE_NAME] = string_of(converter, range->name),
    };

    add_entry(converter, &converter->ranges, fields, range->start, range->end);
}

static void write_host_events(struct converter *converter, const struct profiler_steps *steps)
{
    nesting_init(&converter->nesting, converter->trace, &converter->catalog);
    host_sampler_init(&converter->sampler, &converter->nesting, &converter->submissions, steps);
    vec_each (event, &converter->trace->host) {
        host_sampler_advance(&converter->sampler, event->start);
        nesting_enter(&converter->nesting, event);
        if (event->kind == HOST_CALL)
            write_call(converter, event);
        else if (event->kind <= HOST_RANGE)
            write_range(converter, event);
    }
    host_sampler_finish(&converter->sampler);
    nesting_free(&converter->nesting);
}

/* The tick gives the length even of a trace that has no RECORD_END. */
static void write_ending(struct converter *converter)
{
    const struct trace *trace = converter->trace;

    write_amount(converter, RECORD_LOSS, "timeline_untimed_entries", trace->untimed);
    write_amount(converter, RECORD_LOSS, "timeline_unfinished_launches", converter->unfinished);
    writer_number(converter->writer, TRACE_PROCESS);
    writer_number(converter->writer, 0);
    writer_number(converter->writer, (uint64_t)trace->ns);
    writer_finish_record(converter->writer, RECORD_TICK);
    if (trace->is_whole) {
        writer_number(converter->writer, (uint64_t)trace->ns);
        writer_finish_record(converter->writer, RECORD_END);
    }
    writer_flush(converter->writer);
}

void trace_convert(const struct trace *trace, struct writer *writer)
{
    struct converter converter = {
        trace,
        writer,
        .functions.value_size = sizeof(uint8_t),
        .calls = {RECORD_CALLS, .width = CALL_FIELDS},
        .operations = {RECORD_OPERATIONS, .width = OPERATION_FIELDS},
        .ranges = {RECORD_RANGES, .width = RANGE_FIELDS},
    };

    catalog_init(&converter.catalog, writer);
    heading_write(trace, &converter.catalog);
    converter.variants = heading_write_variants(trace, &converter.catalog);
    submissions_find(&converter.submissions, trace);

    struct profiler_steps steps = profiler_steps_find(trace, &converter.submissions);
    write_gpu_events(&converter);
    write_host_events(&converter, &steps);
    finish_list(&converter, &converter.operations);
    finish_list(&converter, &converter.calls);
    finish_list(&converter, &converter.ranges);
    profiler_steps_write(&steps, &converter.catalog);
    write_ending(&converter);

    vec_free(&steps);
    writer_free(&converter.scratch);
    table_free(&converter.functions);
    submissions_free(&converter.submissions);
    free(converter.variants);
    catalog_free(&converter.catalog);
}
