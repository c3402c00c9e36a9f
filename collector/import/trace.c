#include "collector/import/trace.h"

#include <strings.h>

#define DAY_NS ((int64_t)(86400 * NS_PER_S))
#define LEAST_UNIX_NS INT64_C(1000000000000000000) /* the year 2001 */

enum {
    LONGEST_NAME = 16 << 10,
    COPY_CHANNEL = 2, /* CUPTI_CHANNEL_TYPE_ASYNC_MEMCPY */
};

/* Categories by today's names, by those of 2021, and by those of early traces from AMD's GPUs. */
static const struct category {
    const char *name;
    bool is_of_gpu;
    uint8_t kind;
} categories[] = {
    {"python_function", false, HOST_PYTHON},
    {"cpu_op", false, HOST_OPERATOR},
    {"cuda_runtime", false, HOST_CALL},
    {"kernel", true, GPUTAP_OPERATION_KERNEL},
    {"cuda_driver", false, HOST_CALL},
    {"gpu_memcpy", true, GPUTAP_OPERATION_COPY},
    {"gpu_memset", true, GPUTAP_OPERATION_MEMSET},
    {"user_annotation", false, HOST_RANGE},
    {"Operator", false, HOST_OPERATOR},
    {"Runtime", false, HOST_CALL},
    {"Memcpy", true, GPUTAP_OPERATION_COPY},
    {"Memset", true, GPUTAP_OPERATION_MEMSET},
    {"KernelExecution", true, GPUTAP_OPERATION_KERNEL},
};

void trace_init(struct trace *trace)
{
    *trace = (struct trace){.streams.value_size = sizeof(int32_t),
                            .devices.value_size = sizeof(struct device_fields),
                            .process_names.value_size = sizeof(uint32_t)};
    table_intern(&trace->texts, "", 0);
    table_intern(&trace->details, &(struct event_detail){0}, sizeof(struct event_detail));
}

void trace_free(struct trace *trace)
{
    vec_free(&trace->facts.texts);
    table_free(&trace->texts);
    table_free(&trace->details);
    table_free(&trace->threads);
    table_free(&trace->variants);
    table_free(&trace->streams);
    table_free(&trace->devices);
    table_free(&trace->process_names);
    vec_free(&trace->host);
    vec_free(&trace->gpu);
}

/* "<built-in method get of dict object at 0x7f…>" is the same code for every object. */
static uint32_t intern_name(struct trace *trace, const char *name)
{
    const char *address = has_prefix(name, "<built-in ") ? strstr(name, " object at 0x") : NULL;
    char shorter[256];

    if (address) {
        snprintf(shorter, sizeof shorter, "%.*s>", (int)(address - name), name);
        name = shorter;
    }
    return table_intern(&trace->texts, name, strnlen(name, LONGEST_NAME));
}

static uint32_t intern_detail(struct trace *trace, const struct object *event)
{
    const char *call_stack = object_text(event, MEMBER_CALL_STACK);
    struct event_detail detail = {.collective = collective_of_event(event, &trace->texts)};

    if (*call_stack)
        detail.call_stack = table_intern(&trace->texts, call_stack, strlen(call_stack));
    if (!detail.call_stack && !collective_is_known(&detail.collective))
        return 0;
    return table_intern(&trace->details, &detail, sizeof detail);
}

static void add_host_event(struct trace *trace, const struct object *source,
                           struct host_event event)
{
    struct trace_thread thread = {(uint32_t)object_number(source, MEMBER_PID),
                                  (uint32_t)object_number(source, MEMBER_TID)};

    event.thread = table_intern(&trace->threads, &thread, sizeof thread);
    vec_push(&trace->host, event);
}

static enum host_kind kind_of_operator(const struct object *event, const char *name)
{
    bool is_backward = has_prefix(name, ENGINE_PREFIX) ||
                       has_prefix(name, "torch::autograd::AccumulateGrad") ||
                       object_number(event, MEMBER_FORWARD_THREAD) > 0;

    return is_backward ? HOST_BACKWARD : HOST_OPERATOR;
}

static void add_host_span(struct trace *trace, const struct object *source, struct host_event event)
{
    const char *name = object_text(source, MEMBER_NAME);

    trace->marks_ranges |= event.kind == HOST_RANGE || object_has(source, MEMBER_EVENT_INDEX);
    if (has_prefix(name, STEP_RANGE "#"))
        event.kind = HOST_STEP;
    else if (event.kind == HOST_OPERATOR)
        event.kind = kind_of_operator(source, name);
    if (event.kind == HOST_CALL)
        event.link = (uint32_t)object_number(source, MEMBER_CORRELATION);
    else if (object_has(source, MEMBER_SEQUENCE))
        event.link = (uint32_t)object_number(source, MEMBER_SEQUENCE) + 1;
    event.name = intern_name(trace, name);
    event.detail = event.kind == HOST_STEP ? 0 : intern_detail(trace, source);
    add_host_event(trace, source, event);
}

/* AMD's traces say only "Host", which may be pinned or not. */
static uint8_t memory_named(const char *text)
{
    static const char *const names[] = {[GPUTAP_MEMORY_PAGEABLE] = "Pageable",
                                        [GPUTAP_MEMORY_PINNED] = "Pinned",
                                        [GPUTAP_MEMORY_DEVICE] = "Device",
                                        [GPUTAP_MEMORY_MANAGED] = "Managed"};

    for (size_t memory = GPUTAP_MEMORY_PAGEABLE; memory < COUNT_OF(names); memory++)
        if (strncasecmp(text, names[memory], strlen(names[memory])) == 0)
            return (uint8_t)memory;
    return has_prefix(text, "Array") ? GPUTAP_MEMORY_DEVICE : GPUTAP_MEMORY_UNKNOWN;
}

/* A copy is named like "Memcpy HtoD (Pinned -> Device)", or has its two ends among its args. */
static void read_ends(struct gpu_event *copy, const struct object *source)
{
    const char *name = object_text(source, MEMBER_NAME);
    const char *from = strchr(name, '('), *to = strstr(name, "-> ");

    copy->from = memory_named(from ? from + 1 : object_text(source, MEMBER_SOURCE_KIND));
    copy->to = memory_named(to ? to + strlen("-> ") : object_text(source, MEMBER_TARGET_KIND));
    if (strstr(name, "PtoP"))
        copy->to = GPUTAP_MEMORY_PEER;
}

static uint32_t number_or(const struct object *event, enum member member, enum member otherwise)
{
    return (uint32_t)object_number(event, object_has(event, member) ? member : otherwise);
}

static void add_gpu_event(struct trace *trace, const struct object *source, struct gpu_event event)
{
    struct stream_key stream = {number_or(source, MEMBER_DEVICE, MEMBER_PID),
                                number_or(source, MEMBER_STREAM, MEMBER_TID)};
    struct variant_fields variant = {.device = stream.device, .stream = stream.stream};
    int32_t *priority = table_get(&trace->streams, &stream, sizeof stream);

    if (event.kind == GPUTAP_OPERATION_KERNEL) {
        variant.name = intern_name(trace, object_text(source, MEMBER_NAME));
        object_numbers(source, MEMBER_GRID, variant.grid, COUNT_OF(variant.grid));
        object_numbers(source, MEMBER_BLOCK, variant.block, COUNT_OF(variant.block));
        variant.registers = (uint32_t)object_number(source, MEMBER_REGISTERS);
        variant.shared_bytes = (uint32_t)object_number(source, MEMBER_SHARED_BYTES);
        *priority = (int32_t)object_number(source, MEMBER_PRIORITY);
        event.detail = intern_detail(trace, source);
        trace->has_queues |= object_has(source, MEMBER_CHANNEL);
    } else if (event.kind == GPUTAP_OPERATION_COPY) {
        read_ends(&event, source);
    }
    event.variant = table_intern(&trace->variants, &variant, sizeof variant);
    event.bytes = (uint64_t)object_number(source, MEMBER_BYTES);
    event.correlation_id = (uint32_t)object_number(source, MEMBER_CORRELATION);
    event.graph_id = (uint32_t)object_number(source, MEMBER_GRAPH);
    event.queue = (uint32_t)object_number(source, MEMBER_CHANNEL) << 1 |
                  (object_number(source, MEMBER_CHANNEL_TYPE) == COPY_CHANNEL);
    vec_push(&trace->gpu, event);
}

static void add_span(struct trace *trace, const struct object *source)
{
    const char *name = object_text(source, MEMBER_CATEGORY);
    const struct category *category = categories, *end = categories + COUNT_OF(categories);
    int64_t start, ns;

    while (category < end && strcasecmp(category->name, name) != 0)
        category++;
    if (category == end)
        return;
    if (!object_time(source, MEMBER_START, &start) || !object_time(source, MEMBER_DURATION, &ns) ||
        ns > DAY_NS)
        trace->untimed++;
    else if (category->is_of_gpu)
        add_gpu_event(trace, source, (struct gpu_event){start, start + ns, .kind = category->kind});
    else
        add_host_span(trace, source,
                      (struct host_event){start, start + ns, .kind = category->kind});
}

static void add_flow(struct trace *trace, const struct object *source, enum host_kind kind)
{
    const char *category = object_text(source, MEMBER_CATEGORY);
    struct host_event event = {.link = (uint32_t)object_number(source, MEMBER_ID), .kind = kind};

    if ((strcmp(category, "fwdbwd") != 0 && strcmp(category, "forward_backward") != 0) ||
        !object_time(source, MEMBER_START, &event.start))
        return;
    event.end = event.start;
    add_host_event(trace, source, event);
}

void trace_add_event(struct trace *trace, const struct object *event)
{
    char phase = *object_text(event, MEMBER_PHASE);

    if (phase == 'X') {
        add_span(trace, event);
    } else if (phase == 's' || phase == 'f') {
        add_flow(trace, event, phase == 's' ? HOST_FLOW_START : HOST_FLOW_END);
    } else if (phase == 'M' && strcmp(object_text(event, MEMBER_NAME), "process_name") == 0) {
        uint32_t pid = (uint32_t)object_number(event, MEMBER_PID);

        *(uint32_t *)table_get(&trace->process_names, &pid, sizeof pid) =
            intern_name(trace, object_text(event, MEMBER_GIVEN_NAME));
    }
}

/* A flow is a moment within the spans that start with it, and a call is inside all of those. */
static int compare_host_events(const void *left, const void *right)
{
    const struct host_event *a = left, *b = right;

    if (a->start != b->start)
        return ORDER(a->start, b->start);
    if (a->kind >= HOST_FLOW_START || b->kind >= HOST_FLOW_START)
        return ORDER(a->kind, b->kind) ?: ORDER(b->end, a->end) ?: ORDER(a->link, b->link);
    return ORDER(b->end, a->end) ?: ORDER(a->kind, b->kind);
}

static int compare_gpu_events(const void *left, const void *right)
{
    const struct gpu_event *a = left, *b = right;
    return ORDER(a->start, b->start) ?: ORDER(a->correlation_id, b->correlation_id);
}

/* CUPTI gives the time 0 to an operation that it could not time. */
static void drop_untimed(struct trace *trace)
{
    size_t count = 0;

    while (count < trace->gpu.count && !trace->gpu.at[count].start)
        count++;

    int64_t next = count < trace->gpu.count ? trace->gpu.at[count].start
                   : trace->host.count      ? trace->host.at[0].start
                                            : 0;
    if (!count || next < (int64_t)(60 * NS_PER_S))
        return;
    trace->untimed += count;
    trace->gpu.count -= count;
    memmove(trace->gpu.at, trace->gpu.at + count, trace->gpu.count * sizeof *trace->gpu.at);
}

/* Where ranges are not marked, an operator is known by a namespace or a sequence number. */
static bool is_unmarked_range(const struct trace *trace, const struct host_event *event)
{
    const char *name = trace_text(trace, event->name);

    return !trace->marks_ranges && event->kind == HOST_OPERATOR && !event->link &&
           !strstr(name, "::") && strcmp(name, "record_param_comms") != 0;
}

void trace_settle(struct trace *trace)
{
    int64_t base_ns = CLAMP(object_number(&trace->facts, MEMBER_BASE_TIME), 0, INT64_MAX / 2);

    vec_sort(&trace->host, compare_host_events);
    vec_sort(&trace->gpu, compare_gpu_events);
    drop_untimed(trace);

    int64_t first = trace->host.count ? trace->host.at[0].start : 0;
    if (trace->gpu.count && (!trace->host.count || trace->gpu.at[0].start < first))
        first = trace->gpu.at[0].start;
    trace->unix_ns = first + (first < LEAST_UNIX_NS ? base_ns : 0);
    vec_each (event, &trace->host) {
        event->kind = is_unmarked_range(trace, event) ? HOST_RANGE : event->kind;
        event->start -= first;
        event->end -= first;
        trace->ns = MAX(trace->ns, event->end);
    }
    vec_each (event, &trace->gpu) {
        event->start -= first;
        event->end -= first;
        trace->ns = MAX(trace->ns, event->end);
    }
}

uint32_t trace_pid(const struct trace *trace)
{
    vec_each (event, &trace->host)
        if (event->kind == HOST_CALL)
            return trace_thread(trace, event->thread)->pid;
    return trace->host.count ? trace_thread(trace, trace->host.at[0].thread)->pid : 0;
}
