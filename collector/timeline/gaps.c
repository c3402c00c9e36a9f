/* Explains each stretch in which a GPU ran nothing by what the thread that ended it was doing. */
#include "collector/profile/source.h"
#include "collector/timeline/concurrency.h"
#include "collector/timeline/peers.h"

#define LATENCY_NS 8000         /* an operation that starts this soon after its call was awaited */
#define TRACED_LAUNCH_NS 2000.0 /* what tracing adds to a launch call */
#define BETWEEN_LAUNCHES_NS 200000.0 /* a thread that takes longer is doing something else */

enum {
    MOST_CALLS_IN_A_GAP = 100000,
    LEAST_INPUT_BYTES = 4096, /* a smaller copy is of some scalars */
};

const struct cause_name gap_names[GAP_CAUSES] = {
    [GAP_QUEUED] = {"queued", "ahead, with work queued"},
    [GAP_SYNCHRONIZING] = {"synchronizing", "catching up after a wait"},
    [GAP_LAUNCHING] = {"launching", "launching"},
    [GAP_COPYING] = {"copying", "staging a pageable copy"},
    [GAP_ALLOCATING] = {"allocating", "allocating or freeing"},
    [GAP_HOST] = {"host", "in its own code"},
    [GAP_TRACING] = {"tracing", "held up by tracing"},
    [GAP_PEERS] = {"peers", "in a collective with other ranks"},
};

struct explanation {
    double ns[GAP_CAUSES];
    double own_code_ns; /* outside CUDA calls, including what a lost lead would have hidden */
    uint32_t wait_stack;
    bool has_wait; /* within the gap, and not only before it */
    bool is_for_input;
};

/*
 * A thread that waits for the GPU gives up its lead over it. The lead would have hidden the host's
 * next slow stretches too, so those count as the wait's until they have used it up.
 */
struct lost_lead {
    double ns;
    uint32_t stack;
    uint32_t next_call;           /* the thread's earlier calls have been looked at */
    const struct call *last_wait; /* among those, or NULL */
};

static bool is_staging(const struct timeline *timeline, const struct call *call)
{
    return call->kind == GPUTAP_CALL_COPY && call->operations &&
           is_pageable(operation_of(timeline, call, 0));
}

/* A copy that returns only when it is done is a wait too. */
static bool is_wait(const struct timeline *timeline, const struct call *call)
{
    return call->kind == GPUTAP_CALL_SYNCHRONIZE ||
           (call->kind == GPUTAP_CALL_COPY && call->operations &&
            operation_of(timeline, call, 0)->span.end <= call->span.end);
}

/* Without a wait the thread would have been ahead by all of it, so all of it counts. */
static void add_call(const struct timeline *timeline, const struct call *call, struct span period,
                     struct explanation *found)
{
    double overlap_ns = span_length(span_common(call->span, period));

    found->own_code_ns -= overlap_ns;
    if (call->kind == GPUTAP_CALL_TRACING || call->kind == GPUTAP_CALL_GRAPH_LAUNCH) {
        /* Untraced, even a large graph is launched in a few microseconds. */
        found->ns[GAP_TRACING] += overlap_ns;
    } else if (call->kind == GPUTAP_CALL_LAUNCH) {
        found->ns[GAP_TRACING] += MIN(overlap_ns, TRACED_LAUNCH_NS);
    } else if (call->kind == GPUTAP_CALL_ALLOCATE) {
        found->ns[GAP_ALLOCATING] += overlap_ns;
    } else if (is_staging(timeline, call)) {
        found->ns[GAP_COPYING] += overlap_ns;
    } else if (is_wait(timeline, call) && call->span.end < period.end) {
        found->ns[GAP_SYNCHRONIZING] += span_length(call->span);
        found->wait_stack = call->stack;
        found->has_wait = true;
    }
}

static void update_lead(const struct timeline *timeline, struct lost_lead *lead, uint32_t last_call)
{
    for (uint32_t id = timeline->calls.at[last_call].previous; id != NO_ID && id >= lead->next_call;
         id = timeline->calls.at[id].previous) {
        const struct call *call = &timeline->calls.at[id];

        if (!is_wait(timeline, call))
            continue;
        if (!lead->last_wait || call > lead->last_wait)
            lead->last_wait = call;
        if (span_length(call->span) > lead->ns) {
            lead->ns = span_length(call->span);
            lead->stack = call->stack;
        }
    }
    lead->next_call = MAX(lead->next_call, last_call);
}

/* Returns how much of `ns` the lead would have hidden, after what `found` has given to waits. */
static double use_lead(struct lost_lead *lead, struct explanation *found, double ns)
{
    double left = MAX(lead->ns - found->ns[GAP_SYNCHRONIZING], 0), hidden = MIN(left, ns);

    lead->ns = left - hidden;
    found->ns[GAP_SYNCHRONIZING] += hidden;
    found->wait_stack = found->has_wait ? found->wait_stack : lead->stack;
    return hidden;
}

/*
 * A line such as `[each.max().item() for each in tensors]` launches and waits by turns. On a slow
 * host its waits are short, but neither a graph nor a lead can hide its launches while they remain.
 * A trace's lines stand for whole functions.
 */
static bool is_on_line_of_wait(const struct gpu_analysis *analysis, const struct lost_lead *lead,
                               const struct call *call)
{
    const struct profile *profile = analysis->profile;
    uint64_t line = lead->last_wait ? python_line_of(profile, lead->last_wait->stack) : 0;

    return line && line == python_line_of(profile, call->stack) &&
           !is_imported(profile, analysis->gpu->process);
}

static bool is_copy_to(const struct operation *operation, bool host)
{
    return operation->kind == GPUTAP_OPERATION_COPY && is_host_memory(operation->to) == host &&
           is_host_memory(operation->from) != host;
}

/*
 * Gloo copies a tensor to the host and reduces it there, and then a thread of its own, which
 * launches nothing, copies it back. `sizes_out` are those of the copies to the host so far.
 */
static bool ends_collective(const struct gpu_analysis *analysis, const struct table *sizes_out,
                            const struct operation *next)
{
    return is_copy_to(next, false) && next->call != NO_ID &&
           !analysis->launches[analysis->timeline->calls.at[next->call].thread] &&
           table_find(sizes_out, &next->bytes, sizeof next->bytes) != NO_ID &&
           has_peers(analysis->profile, analysis->gpu->process);
}

static struct explanation explain(const struct gpu_analysis *analysis, struct lost_lead *leads,
                                  const struct operation *next, struct span gap)
{
    static const enum gap_cause precedence[] = {GAP_TRACING, GAP_COPYING, GAP_ALLOCATING,
                                                GAP_SYNCHRONIZING};
    const struct timeline *timeline = analysis->timeline;
    const struct call *call = next->call == NO_ID ? NULL : &timeline->calls.at[next->call];
    struct explanation found = {0};
    double left = span_length(gap);

    if (!call || call->span.end + LATENCY_NS <= gap.start ||
        next != operation_of(timeline, call, 0)) {
        found.ns[GAP_QUEUED] = left;
        return found;
    }

    /* Had the call returned the gap's length sooner, there would have been no gap. */
    int64_t end = MIN(call->span.end, gap.end);
    struct span period = {end - (gap.end - gap.start), end};
    bool is_eager = call->kind == GPUTAP_CALL_LAUNCH;
    struct lost_lead *lead = &leads[call->thread];

    found.is_for_input = is_copy_to(next, false) && next->bytes >= LEAST_INPUT_BYTES &&
                         analysis->launches[call->thread];
    found.own_code_ns = left;
    update_lead(timeline, lead, next->call);
    for (int i = 0; call && call->span.end > period.start && i < MOST_CALLS_IN_A_GAP; i++) {
        add_call(timeline, call, period, &found);
        call = call->previous == NO_ID ? NULL : &timeline->calls.at[call->previous];
    }
    for (size_t i = 0; i < COUNT_OF(precedence); i++) {
        found.ns[precedence[i]] = MIN(found.ns[precedence[i]], left);
        left -= found.ns[precedence[i]];
    }

    bool is_short = left < BETWEEN_LAUNCHES_NS;
    if (is_short && is_on_line_of_wait(analysis, lead, &timeline->calls.at[next->call])) {
        found.ns[GAP_SYNCHRONIZING] += left;
        found.wait_stack = lead->last_wait->stack;
        return found;
    }

    /* Input comes when it is ready, however early the thread asks for it. */
    double hidden = use_lead(lead, &found, found.is_for_input ? 0 : left);
    found.ns[is_eager && is_short ? GAP_LAUNCHING : GAP_HOST] = left - hidden;
    return found;
}

static void keep_if_long(struct concurrency *gpu, struct gap gap)
{
    size_t at = gpu->longest.count;

    if (at < LONGEST_GAPS)
        vec_push(&gpu->longest, gap);
    for (; at && span_length(gpu->longest.at[at - 1].span) < span_length(gap.span); at--) {
        if (at < LONGEST_GAPS)
            gpu->longest.at[at] = gpu->longest.at[at - 1];
        gpu->longest.at[at - 1] = gap;
    }
}

/*
 * Code that outlasts the lost lead would leave a gap even without the wait. Curing that code saves
 * all of its time, also the part that counts as the wait's.
 */
static void blame_host(struct concurrency *gpu, const struct explanation *found, uint32_t stack)
{
    struct blame *blame = found->is_for_input ? &gpu->input_gaps : &gpu->other_host_gaps;
    double ns = MAX(found->ns[GAP_HOST], found->own_code_ns);

    blame->ns += ns;
    blame_add(blame, (struct culprit){stack, NO_ID}, ns);
}

static void attribute(const struct gpu_analysis *analysis, const struct operation *next,
                      struct span span, const struct explanation *found)
{
    struct gap gap = {span, GAP_QUEUED, stack_behind(analysis->timeline, next)};

    for (enum gap_cause cause = 0; cause < GAP_CAUSES; cause++) {
        struct blame *blame = &analysis->gpu->gaps[cause];

        if (!found->ns[cause])
            continue;
        if (found->ns[cause] > found->ns[gap.cause])
            gap.cause = cause;
        blame->ns += found->ns[cause];
        if (cause == GAP_SYNCHRONIZING) {
            blame_extend(blame, (struct culprit){found->wait_stack, NO_ID}, found->ns[cause]);
            blame->count += found->has_wait;
        } else if (cause == GAP_HOST) {
            blame_host(analysis->gpu, found, gap.stack);
        } else if (cause == GAP_LAUNCHING) {
            blame_add(blame, (struct culprit){gap.stack, NO_ID}, found->ns[cause]);
            blame->work_ns += span_length(next->span);
        }
    }
    if (gap.cause == GAP_SYNCHRONIZING)
        gap.stack = found->wait_stack;
    keep_if_long(analysis->gpu, gap);
}

void gaps_explain(const struct gpu_analysis *analysis)
{
    struct lost_lead *leads = allocate(table_count(&analysis->timeline->threads), sizeof *leads);
    struct table sizes_out = {0};
    int64_t busy_until = analysis->gpu->extent.start;

    for (size_t i = 0; i < analysis->count; i++) {
        const struct operation *next = analysis_at(analysis, i);
        struct span gap = {busy_until, next->span.start};

        if (gap.end > gap.start && ends_collective(analysis, &sizes_out, next)) {
            attribute(analysis, next, gap,
                      &(struct explanation){.ns[GAP_PEERS] = span_length(gap)});
            vec_push(&analysis->gpu->peer_gaps, gap);
        } else if (gap.end > gap.start) {
            struct explanation found = explain(analysis, leads, next, gap);
            attribute(analysis, next, gap, &found);
        }
        if (is_copy_to(next, true))
            table_intern(&sizes_out, &next->bytes, sizeof next->bytes);
        busy_until = MAX(busy_until, next->span.end);
    }
    table_free(&sizes_out);
    free(leads);
}
