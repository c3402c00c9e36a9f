#include "collector/profile/timeline_link.h"

#include "collector/profile/measure.h"
#include "collector/profile/order.h"
#include "collector/profile/unnamed_waits.h"

#define LONG_AGO INT64_MIN
#define EDGE_NS 20000000

static int64_t *times_long_ago(size_t count)
{
    int64_t *times = allocate(count, sizeof *times);

    for (size_t i = 0; i < count; i++)
        times[i] = LONG_AGO;
    return times;
}

static void chain_threads(struct timeline *timeline)
{
    uint32_t *latest = allocate(table_count(&timeline->threads), sizeof *latest); /* plus 1 */

    for (uint32_t i = 0; i < timeline->calls.count; i++) {
        struct call *call = &timeline->calls.at[i];
        call->previous = latest[call->thread] - 1;
        latest[call->thread] = i + 1;
    }
    free(latest);
}

static int64_t call_key(const void *item, const void *context)
{
    const struct timeline *timeline = context;
    const struct call *call = item;

    if (call->kind > GPUTAP_CALL_MEMSET)
        return -1;
    return (int64_t)owned_at(&timeline->threads, call->thread)->process << 32 |
           call->correlation_id;
}

static int64_t operation_key(const void *item, const void *context)
{
    const struct timeline *timeline = context;
    const struct operation *operation = item;

    return (int64_t)owned_at(&timeline->streams, operation->stream)->process << 32 |
           operation->correlation_id;
}

static void count_loss(struct profile *profile, const char *cause, uint64_t count)
{
    *(uint64_t *)table_get(&profile->losses, cause, strlen(cause)) += count;
}

/*
 * For each process, the time of its calls, but for the edges, where threads start and stop apart.
 */
static struct span *covered_spans(const struct profile *profile)
{
    const struct timeline *timeline = &profile->timeline;
    struct span *spans = allocate(profile->processes.count, sizeof *spans);

    vec_each (call, &timeline->calls) {
        struct span *span = &spans[owned_at(&timeline->threads, call->thread)->process];
        *span =
            (struct span){span->start ?: call->span.start + EDGE_NS, call->span.start - EDGE_NS};
    }
    return spans;
}

/*
 * Whether an operation that has no call, and whose id is just before this call's, should have one.
 */
static bool is_missed(const struct profile *profile, const struct span *covered,
                      const struct operation *operation, const struct call *next)
{
    const struct timeline *timeline = &profile->timeline;
    uint32_t process = owned_at(&timeline->threads, next->thread)->process;

    return operation->kind == GPUTAP_OPERATION_KERNEL && !is_imported(profile, process) &&
           owned_at(&timeline->streams, operation->stream)->process == process &&
           next->span.start > covered[process].start && next->span.start < covered[process].end;
}

static void join(struct profile *profile)
{
    struct timeline *timeline = &profile->timeline;
    size_t count = timeline->operations.count, next = 0;
    uint32_t *calls = order_by(ITEMS(&timeline->calls), call_key, timeline);
    uint32_t *operations = order_by(ITEMS(&timeline->operations), operation_key, timeline);
    uint64_t unmatched = 0, unfinished = 0;
    struct span *covered = covered_spans(profile);

    for (size_t i = 0; i < timeline->calls.count; i++) {
        struct call *call = &timeline->calls.at[calls[i]];
        int64_t key = call_key(call, timeline);

        for (; next < count; next++) {
            struct operation *operation = &timeline->operations.at[operations[next]];
            int64_t other = operation_key(operation, timeline);
            if (other > key)
                break;
            if (other < key) {
                unmatched += is_missed(profile, covered, operation, call);
                continue;
            }
            if (!call->operations++)
                call->first = (uint32_t)next;
            operation->call = calls[i];
        }
        unfinished += is_launch(call) && !call->operations;
    }
    free(covered);
    free(calls);
    timeline->by_call = (struct ids){operations, count, count};
    count_loss(profile, "timeline_unmatched_kernels", unmatched);
    count_loss(profile, "timeline_unfinished_launches", unfinished);
}

/* When all that has been submitted so far ends, for each thing that later work may wait for. */
struct frontiers {
    int64_t *streams, *events, *legacy, *blocking; /* the last two by GPU */
};

static void submit(const struct timeline *timeline, const struct call *call, struct frontiers *ends)
{
    struct operation *first = operation_of(timeline, call, 0);
    const struct stream *stream = stream_at(timeline, first->stream);
    int64_t *own = NULL, other = LONG_AGO, end = LONG_AGO;

    if (stream->kind == GPUTAP_STREAM_LEGACY) {
        own = &ends->legacy[stream->gpu];
        other = ends->blocking[stream->gpu];
    } else if (stream->kind == GPUTAP_STREAM_BLOCKING) {
        own = &ends->blocking[stream->gpu];
        other = ends->legacy[stream->gpu];
    }
    first->ready = MIN(MAX(call->span.end, ends->streams[first->stream]), first->span.start);
    first->released = CLAMP(other, first->ready, first->span.start);
    for (uint32_t i = 0; i < call->operations; i++)
        end = MAX(end, operation_of(timeline, call, i)->span.end);
    ends->streams[first->stream] = MAX(ends->streams[first->stream], end);
    if (own)
        *own = MAX(*own, end);
}

/* The edges of a graph are not known, so only its first operation can be seen to wait. */
static void find_readiness(struct profile *profile)
{
    struct timeline *timeline = &profile->timeline;
    struct frontiers ends = {times_long_ago(table_count(&timeline->streams)),
                             times_long_ago(table_count(&timeline->events)),
                             times_long_ago(table_count(&timeline->gpus)),
                             times_long_ago(table_count(&timeline->gpus))};

    vec_each (operation, &timeline->operations)
        operation->ready = operation->released = operation->span.start;
    vec_each (call, &timeline->calls) {
        bool names_both = call->stream != NO_ID && call->event != NO_ID;

        if (call->operations)
            submit(timeline, call, &ends);
        else if (names_both && call->kind == GPUTAP_CALL_RECORD_EVENT)
            ends.events[call->event] = ends.streams[call->stream];
        else if (names_both && call->kind == GPUTAP_CALL_WAIT_EVENT)
            ends.streams[call->stream] = MAX(ends.streams[call->stream], ends.events[call->event]);
    }
    free(ends.streams);
    free(ends.events);
    free(ends.legacy);
    free(ends.blocking);
    if (profile_has_flag(profile, PROCESS_IMPORTED))
        unnamed_waits_apply(profile);
}

static int compare_ranges(const void *left, const void *right)
{
    const struct range *a = left, *b = right;

    return ORDER(a->span.start, b->span.start) ?: ORDER(a->thread, b->thread) ?: ORDER(b->span.end, a->span.end);
}

/* A range comes when it is pushed and when it is popped. An end that was not seen is the edge. */
static void pair_ranges(struct timeline *timeline)
{
    struct span all = {INT64_MAX, INT64_MIN};
    size_t kept = 0;

    vec_each (call, &timeline->calls)
        all = span_around(all, call->span);
    vec_each (range, &timeline->ranges)
        all = span_around(all, range->span);
    vec_sort(&timeline->ranges, compare_ranges);
    vec_each (range, &timeline->ranges) {
        const struct range *last = kept ? &timeline->ranges.at[kept - 1] : NULL;
        if (!last || range->kind != RANGE_PUSHED || last->thread != range->thread ||
            last->span.start != range->span.start || last->name != range->name)
            timeline->ranges.at[kept++] = *range;
    }
    timeline->ranges.count = kept;
    vec_each (range, &timeline->ranges) {
        if (!(range->kind & RANGE_PUSHED))
            range->span.start = all.start;
        if (!(range->kind & RANGE_POPPED))
            range->span.end = all.end;
    }
    vec_sort(&timeline->ranges, compare_ranges);
}

/* The time that two kernels of one stream share belongs to the first: the second only waits. */
static int64_t *own_starts(const struct timeline *timeline)
{
    int64_t *starts = allocate(timeline->operations.count, sizeof *starts);
    int64_t *ends = times_long_ago(table_count(&timeline->streams));

    for (size_t i = 0; i < timeline->operations.count; i++) {
        const struct operation *operation = &timeline->operations.at[i];
        int64_t *end = &ends[operation->stream];

        starts[i] = CLAMP(*end, operation->span.start, operation->span.end);
        if (operation->kind == GPUTAP_OPERATION_KERNEL)
            *end = MAX(*end, operation->span.end);
    }
    free(ends);
    return starts;
}

static void measure_launches(struct profile *profile)
{
    const struct timeline *timeline = &profile->timeline;
    int64_t *starts = own_starts(timeline);

    vec_each (call, &timeline->calls) {
        struct timed_launch launch = {.stratum = call->subject,
                                      .stack = call->stack,
                                      .time_ns = (uint64_t)MAX(call->span.start, 0),
                                      .weight = 1};

        if (!is_launch(call) || !call->operations || !measure_begin(profile, &launch))
            continue;
        for (uint32_t i = 0; i < call->operations; i++) {
            const struct operation *operation = operation_of(timeline, call, i);
            if (operation->kind == GPUTAP_OPERATION_KERNEL)
                measure_kernel(
                    profile, &launch, operation->variant,
                    (uint64_t)(operation->span.end - starts[operation - timeline->operations.at]));
        }
        measure_end(profile, &launch);
    }
    free(starts);
}

void timeline_link(struct profile *profile)
{
    struct timeline *timeline = &profile->timeline;

    sort_by(ITEMS(&timeline->calls), by_start, NULL);
    sort_by(ITEMS(&timeline->operations), by_start, NULL);
    chain_threads(timeline);
    join(profile);
    find_readiness(profile);
    pair_ranges(timeline);
    measure_launches(profile);
}
