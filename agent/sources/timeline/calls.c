#include "agent/sources/timeline/calls.h"

#include <string.h>

#include "agent/base/options.h"
#include "agent/cupti/ids.h"
#include "agent/output/probes.h"
#include "agent/stack/nccl.h"
#include "common/base.h"
#include "common/hash.h"

/* Stacks may take 2% of a thread's time, and two seconds' worth of that at once. */
#define STACK_COST_FACTOR 50
#define STACK_CREDIT_NS (2 * NS_PER_S)
#define WORTH_NOTING_NS (3 * NS_PER_US)

static struct call_log *log_of(const struct calls *calls, struct thread *thread)
{
    return thread_part(thread, calls->source->thread_offset);
}

static void append(struct call_log *log, const struct gputap_call *call)
{
    struct gputap_message *head = &log->calls.head;

    pthread_mutex_lock(&log->lock);
    if (!head->count)
        *head = ARRAY_HEAD(GPUTAP_MSG_CALLS, *call);
    log->calls.at[head->count++] = *call;
    /* Other threads' calls count from a cudaProfilerStart on, so it must not come after them. */
    if (head->count == COUNT_OF(log->calls.at) || call->kind == GPUTAP_CALL_PROFILER_START)
        message_flush(head);
    pthread_mutex_unlock(&log->lock);
}

static void send_stack_once(struct calls *calls, struct thread *thread, uint64_t place,
                            const struct collective *collective)
{
    struct launching_thread *shared = launching(calls->source->context, thread);
    struct call_log *log = log_of(calls, thread);
    __u32 *known = &log->places[place % COUNT_OF(log->places)];
    __u32 tag = (__u32)(place >> 32) + RELAXED(calls->epoch);

    if (*known == tag || !options.stacks)
        return;

    uint64_t start = now_ns() + STACK_CREDIT_NS;
    if (log->stacks_paid_ns > start)
        return;
    *known = tag;
    shared->stack = (struct gputap_stack){MESSAGE_HEAD(GPUTAP_MSG_STACK, shared->stack), place};

    size_t size = sizeof shared->stack;
    size += stack_capture_with(&shared->walker, collective, shared->scratch + size,
                               sizeof shared->scratch - size);
    message_send(&shared->stack.head, size);
    log->stacks_paid_ns = MAX(log->stacks_paid_ns, start - STACK_CREDIT_NS) +
                          STACK_COST_FACTOR * MIN(now_ns() + STACK_CREDIT_NS - start, NS_PER_MS);
}

/*
 * A place is a guess, from the call, the two kernels before it, the depth of the stack and the
 * collective that a launch is for.
 */
static void add(struct calls *calls, struct thread *thread, struct gputap_call call)
{
    struct call_log *log = log_of(calls, thread);
    struct collective collective;
    bool has_collective = call.kind == GPUTAP_CALL_LAUNCH && nccl_find_collective(&collective);

    call.tid = thread->tid;
    call.place = hash_mix(call.site.id, (uintptr_t)__builtin_frame_address(0));
    if (has_collective)
        call.place = hash_mix(call.place, collective_key(&collective));
    send_stack_once(calls, thread, call.place, has_collective ? &collective : NULL);
    append(log, &call);

    uint64_t now = clock_ns(CLOCK_REALTIME);
    if (now > call.end_ns + WORTH_NOTING_NS)
        append(log, &(struct gputap_call){call.end_ns, now, .tid = call.tid,
                                          .kind = GPUTAP_CALL_TRACING});
}

void calls_add_launch(struct calls *calls, struct thread *thread, const struct launch *launch)
{
    const struct launching_thread *shared = launching(calls->source->context, thread);

    add(calls, thread,
        (struct gputap_call){shared->called_ns, shared->returned_ns, shared->site->key,
                             .correlation_id = launch->correlation_id,
                             .kind = launch->kind == GRAPH ? GPUTAP_CALL_GRAPH_LAUNCH
                                                           : GPUTAP_CALL_LAUNCH});
}

void calls_add_other(struct calls *calls, struct thread *thread, const struct host_call *call)
{
    struct call_log *log = log_of(calls, thread);

    if (!call->has_returned) {
        log->entered_id = call->correlation_id;
        log->entered_ns = clock_ns(CLOCK_REALTIME);
        return;
    }
    if (log->entered_id != call->correlation_id || call->has_failed)
        return;

    const uint32_t *previous = launching(calls->source->context, thread)->sites.previous;
    __u64 end_ns = clock_ns(CLOCK_REALTIME), name = name_id(name_intern(call->function));
    add(calls, thread,
        (struct gputap_call){
            .start_ns = log->entered_ns,
            .end_ns = end_ns,
            .site = {.id = hash_mix(name, (uint64_t)previous[0] << 32 | previous[1]), .name = name},
            .event = (uintptr_t)call->event,
            .correlation_id = call->correlation_id,
            .stream = cupti_stream_id(session_of(calls->source), call),
            .kind = call->kind,
        });
}

void calls_add_range(struct calls *calls, const struct nvtx_range *told, uint64_t end_ns)
{
    struct thread *thread = thread_self();

    if (!thread)
        return;

    struct call_log *log = log_of(calls, thread);
    struct gputap_message *head = &log->ranges.head;

    pthread_mutex_lock(&log->lock);
    if (!head->count)
        *head = ARRAY_HEAD(GPUTAP_MSG_RANGES, struct gputap_range);

    struct gputap_range *range = &log->ranges.at[head->count++];
    *range = (struct gputap_range){told->start_ns, end_ns, .tid = told->tid ?: thread->tid};
    memcpy(range->name, told->name, strnlen(told->name, sizeof range->name - 1));
    if (head->count == COUNT_OF(log->ranges.at))
        message_flush(head);
    pthread_mutex_unlock(&log->lock);
}

void calls_flush(struct calls *calls)
{
    struct thread *thread;

    for (unsigned i = 0; (thread = thread_at(i)); i++) {
        struct call_log *log = log_of(calls, thread);

        pthread_mutex_lock(&log->lock);
        message_flush(&log->calls.head);
        message_flush(&log->ranges.head);
        pthread_mutex_unlock(&log->lock);
    }
}

void calls_discard(struct calls *calls)
{
    struct thread *thread;

    for (unsigned i = 0; (thread = thread_at(i)); i++) {
        struct call_log *log = log_of(calls, thread);

        pthread_mutex_lock(&log->lock);
        log->calls.head.count = log->ranges.head.count = 0;
        pthread_mutex_unlock(&log->lock);
    }
}
