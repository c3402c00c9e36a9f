#include "collector/import/nesting.h"

#include "collector/import/python.h"

enum {
    MOST_OPEN_SPANS = 512 /* of one thread; those inside them are left out */
};

/* A backward node names its forward operator in one way or in both. Only flows are never mistaken,
 * since each thread has sequence numbers of its own. */
enum link_kind {
    BY_SEQUENCE,
    BY_FLOW,
};

static const struct open_span nothing = {.first_end = INT64_MAX, .module = NO_ID};

/* A thread of the autograd engine runs a backward node before any other operator. */
static void find_engine_threads(struct nesting *nesting)
{
    bool *has_begun = allocate(table_count(&nesting->trace->threads), sizeof *has_begun);

    vec_each (event, &nesting->trace->host) {
        if (has_begun[event->thread] ||
            (event->kind != HOST_BACKWARD && event->kind != HOST_OPERATOR))
            continue;
        has_begun[event->thread] = true;
        nesting->threads[event->thread].is_engines = event->kind == HOST_BACKWARD;
    }
    free(has_begun);
}

void nesting_init(struct nesting *nesting, const struct trace *trace, struct catalog *catalog)
{
    const struct table ids = {.value_size = sizeof(uint32_t)};

    *nesting = (struct nesting){
        trace,
        catalog,
        .threads = allocate(table_count(&trace->threads), sizeof *nesting->threads),
        .forward_thread = NO_ID,
        .backward_thread = NO_ID,
        .frames = ids,
        .lists = ids,
        .forwards = ids,
        .grafts = ids};
    find_engine_threads(nesting);
}

void nesting_free(struct nesting *nesting)
{
    table_each (id, &nesting->trace->threads) {
        vec_free(&nesting->threads[id].ranges);
        vec_free(&nesting->threads[id].code);
    }
    free(nesting->threads);
    table_free(&nesting->frames);
    table_free(&nesting->lists);
    table_free(&nesting->forwards);
    table_free(&nesting->grafts);
}

static const struct open_span *top_of(const struct open_spans *spans)
{
    return spans->count ? &spans->at[spans->count - 1] : &nothing;
}

static uint32_t new_frame(struct nesting *nesting, const struct host_event *event, uint32_t module)
{
    const char *name = trace_text(nesting->trace, event->name);
    struct catalog *catalog = nesting->catalog;

    if (event->kind <= HOST_RANGE) {
        uint32_t text = catalog_string(catalog, event->kind == HOST_STEP ? STEP_RANGE : name);
        return catalog_frame(catalog, (struct frame_fields){GPUTAP_FRAME_RANGE, .name = text}, 0);
    }
    if (event->kind != HOST_PYTHON)
        return catalog_function(catalog, name);
    return python_module_in(name) ? python_module_frame(catalog, python_module_in(name), module)
                                  : python_frame_named(catalog, name);
}

static uint32_t frame_for(struct nesting *nesting, const struct host_event *event, uint32_t module)
{
    uint32_t key[] = {event->kind, event->name, event->kind == HOST_PYTHON ? module : 0};
    uint32_t *known = table_get(&nesting->frames, key, sizeof key); /* plus 1 */

    if (!*known)
        *known = new_frame(nesting, event, module) + 1;
    return *known - 1;
}

/* The Python frames that an old trace lists with this event; 0 if there are none. */
static uint32_t listed_chain(struct nesting *nesting, const struct host_event *event)
{
    uint32_t text = (uint32_t)trace_detail(nesting->trace, event->detail)->call_stack;
    uint32_t *chain = text ? table_get(&nesting->lists, &text, sizeof text) : NULL;

    if (chain && !*chain)
        *chain = python_chain_listed(nesting->catalog, trace_text(nesting->trace, text));
    return chain ? *chain : 0;
}

static size_t python_frames_of(const struct catalog *catalog, uint32_t chain,
                               uint32_t frames[static DEEPEST_CHAIN])
{
    size_t count = catalog_unchain(catalog, chain, frames), kept = 0;

    for (size_t i = 0; i < count; i++) {
        uint32_t kind = catalog_fields(catalog, frames[i])->kind;

        if (kind == GPUTAP_FRAME_PYTHON || kind == GPUTAP_FRAME_MODULE)
            frames[kept++] = frames[i];
    }
    return kept;
}

/* What called backward(), then the marker, and then the forward lines that those do not share. */
static uint32_t graft(struct nesting *nesting, uint32_t caller, uint32_t forward)
{
    struct catalog *catalog = nesting->catalog;
    uint32_t *chain = table_get(&nesting->grafts, (uint32_t[]){caller, forward}, 2 * sizeof caller);
    uint32_t outer[DEEPEST_CHAIN], inner[DEEPEST_CHAIN];

    if (*chain)
        return *chain;

    size_t outer_count = python_frames_of(catalog, caller, outer), shared = 0;
    size_t inner_count = python_frames_of(catalog, forward, inner);
    while (shared < MIN(outer_count, inner_count) && outer[shared] == inner[shared])
        shared++;
    *chain = catalog_chain(
        catalog, caller,
        catalog_frame(catalog, (struct frame_fields){.kind = GPUTAP_FRAME_BACKWARD}, 0));
    for (size_t i = shared; i < inner_count; i++)
        *chain = catalog_chain(catalog, *chain, inner[i]);
    return *chain;
}

/* The thread that waits in backward() while this one runs the pass, or NULL. */
static struct thread_nesting *caller_of(const struct nesting *nesting, uint32_t thread)
{
    bool has_caller = nesting->threads[thread].is_engines && nesting->forward_thread != NO_ID;

    return has_caller ? &nesting->threads[nesting->forward_thread] : NULL;
}

static void push_span(struct nesting *nesting, struct open_spans *spans, struct open_span span)
{
    const struct host_event *event = span.event;
    const struct open_span *outer = top_of(spans);
    uint32_t frame = frame_for(nesting, event, outer->module), chain = outer->chain;
    const struct thread_nesting *caller = caller_of(nesting, event->thread);

    if (!spans->count && event->kind > HOST_RANGE)
        chain = caller ? top_of(&caller->code)->chain : listed_chain(nesting, event);
    if (span.begins_backward)
        chain = graft(nesting, chain, span.forward);
    span.chain = catalog_chain(nesting->catalog, chain, frame);
    span.first_end = MIN(outer->first_end, event->end);
    span.module = catalog_fields(nesting->catalog, frame)->kind == GPUTAP_FRAME_MODULE
                      ? frame
                      : outer->module;
    span.is_in_backward = outer->is_in_backward || span.begins_backward;
    vec_push(spans, span);
}

/* Works out the spans from `first` inwards again, without those that have ended. */
static void rebuild(struct nesting *nesting, struct open_spans *spans, size_t first)
{
    size_t count = spans->count;

    spans->count = first;
    for (size_t i = first; i < count; i++)
        if (spans->at[i].event->end > nesting->now)
            push_span(nesting, spans, spans->at[i]);
}

/* A span may outlast the one that it began in. */
static void close_ended(struct nesting *nesting, struct open_spans *spans)
{
    size_t first = spans->count;

    while (first && spans->at[first - 1].first_end <= nesting->now)
        first--;
    rebuild(nesting, spans, first);
}

/* Brings the thread up to the present, and its caller too if it has one. */
static struct thread_nesting *current(struct nesting *nesting, uint32_t id)
{
    struct thread_nesting *thread = &nesting->threads[id], *caller = caller_of(nesting, id);

    if (caller) {
        close_ended(nesting, &caller->ranges);
        close_ended(nesting, &caller->code);
    }
    close_ended(nesting, &thread->ranges);
    close_ended(nesting, &thread->code);
    return thread;
}

static void keep_forward(struct nesting *nesting, enum link_kind kind, uint32_t link,
                         uint32_t chain)
{
    *(uint32_t *)table_get(&nesting->forwards, (uint32_t[]){kind, link}, 2 * sizeof link) = chain;
}

static uint32_t find_forward(const struct nesting *nesting, enum link_kind kind, uint32_t link)
{
    uint32_t id = table_find(&nesting->forwards, (uint32_t[]){kind, link}, 2 * sizeof link);

    return id == NO_ID ? 0 : *(const uint32_t *)table_value(&nesting->forwards, id);
}

static void end_flow(struct nesting *nesting, struct open_spans *code, uint32_t flow)
{
    uint32_t forward = find_forward(nesting, BY_FLOW, flow);
    size_t node = code->count;

    while (node && !code->at[node - 1].begins_backward)
        node--;
    if (!node || !forward || code->at[node - 1].forward == forward)
        return;
    code->at[node - 1].forward = forward;
    rebuild(nesting, code, node - 1);
}

/* The engine's operator for a node has the node's own inside it, with the same sequence number. */
static bool begins_backward(const struct nesting *nesting, const struct open_spans *code,
                            const struct host_event *event)
{
    return event->kind == HOST_BACKWARD &&
           (!top_of(code)->is_in_backward ||
            has_prefix(trace_text(nesting->trace, event->name), ENGINE_PREFIX));
}

static void enter_code(struct nesting *nesting, struct open_spans *code,
                       const struct host_event *event)
{
    struct open_span span = {event, .begins_backward = begins_backward(nesting, code, event)};
    bool is_engines = nesting->threads[event->thread].is_engines;

    if (span.begins_backward)
        span.forward = find_forward(nesting, BY_SEQUENCE, event->link);
    push_span(nesting, code, span);
    if (is_engines)
        nesting->backward_thread = event->thread;
    if (is_engines || event->kind != HOST_OPERATOR || !event->link || top_of(code)->is_in_backward)
        return;
    keep_forward(nesting, BY_SEQUENCE, event->link, top_of(code)->chain);
    nesting->forward_thread = event->thread;
}

void nesting_enter(struct nesting *nesting, const struct host_event *event)
{
    struct thread_nesting *thread = current(nesting, event->thread);

    if (event->kind == HOST_STEP && !thread->is_engines)
        nesting->forward_thread = event->thread;
    if (event->kind == HOST_FLOW_START)
        keep_forward(nesting, BY_FLOW, event->link, top_of(&thread->code)->chain);
    else if (event->kind == HOST_FLOW_END)
        end_flow(nesting, &thread->code, event->link);
    else if (event->kind <= HOST_RANGE && thread->ranges.count < MOST_OPEN_SPANS)
        push_span(nesting, &thread->ranges, (struct open_span){.event = event});
    else if (event->kind > HOST_RANGE && thread->code.count < MOST_OPEN_SPANS)
        enter_code(nesting, &thread->code, event);
}

uint32_t nesting_stack(struct nesting *nesting, uint32_t thread, uint32_t innermost)
{
    const struct thread_nesting *own = current(nesting, thread),
                                *caller = caller_of(nesting, thread);
    struct stack_parts parts = {0, top_of(&own->ranges)->chain, top_of(&own->code)->chain};

    if (caller)
        parts.callers_ranges = top_of(&caller->ranges)->chain;
    if (!own->code.count && own->ranges.count)
        parts.code = listed_chain(nesting, top_of(&own->ranges)->event);
    if (innermost != NO_ID)
        parts.code = catalog_chain(nesting->catalog, parts.code, innermost);
    return catalog_stack(nesting->catalog, parts);
}

const struct host_event *nesting_innermost(struct nesting *nesting, uint32_t thread)
{
    return top_of(&current(nesting, thread)->code)->event;
}

int64_t nesting_next_change(struct nesting *nesting, uint32_t thread)
{
    const struct thread_nesting *own = current(nesting, thread);

    return MIN(top_of(&own->ranges)->first_end, top_of(&own->code)->first_end);
}

uint32_t nesting_active_thread(struct nesting *nesting, uint32_t thread)
{
    uint32_t forward = nesting->forward_thread, backward = nesting->backward_thread;

    if (forward == NO_ID || (thread != forward && !nesting->threads[thread].is_engines))
        return thread;
    if (thread != forward)
        return nesting_innermost(nesting, thread) ? thread : forward;
    return backward != NO_ID && nesting_innermost(nesting, backward) ? backward : forward;
}

static void describe_from(const struct trace *trace, const struct open_spans *spans,
                          struct collective_call *call)
{
    for (size_t i = spans->count; i-- > 0;)
        collective_complete(call, &trace_detail(trace, spans->at[i].event->detail)->collective);
}

void nesting_describe(struct nesting *nesting, uint32_t thread, struct collective_call *call)
{
    const struct thread_nesting *own = current(nesting, thread);

    describe_from(nesting->trace, &own->code, call);
    describe_from(nesting->trace, &own->ranges, call);
}
