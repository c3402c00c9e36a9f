#include "agent/calls.h"

#include <string.h>

#include "agent/cupti.h"
#include "agent/probes.h"
#include "agent/threads.h"
#include "common/base.h"
#include "common/hash.h"

/* Stacks may take 2% of a thread's time, and two seconds' worth of that at once. */
#define STACK_COST_FACTOR 50
#define STACK_CREDIT_NS (2 * NS_PER_S)
#define WORTH_NOTING_NS (3 * NS_PER_US)

void call_log_init(struct call_log *log)
{
    pthread_mutex_init(&log->lock, NULL);
}

static void append(struct call_log *log, const struct gputap_call *call)
{
    struct gputap_message *head = &log->calls.head;

    pthread_mutex_lock(&log->lock);
    if (!head->count)
        *head = ARRAY_HEAD(GPUTAP_MSG_CALLS, *call);
    log->calls.at[head->count++] = *call;
    if (head->count == COUNT_OF(log->calls.at))
        message_flush(head);
    pthread_mutex_unlock(&log->lock);
}

static void send_stack_once(struct thread *thread, uint64_t place)
{
    struct call_log *log = &thread->log;
    __u32 *known = &log->places[place % COUNT_OF(log->places)];
    __u32 tag = (__u32)(place >> 32) + RELAXED(agent.timeline);

    if (*known == tag || !options.stacks)
        return;

    uint64_t start = now_ns() + STACK_CREDIT_NS;
    if (log->stacks_paid_ns > start)
        return;
    *known = tag;
    thread->stack = (struct gputap_stack){MESSAGE_HEAD(GPUTAP_MSG_STACK, thread->stack), place};

    size_t size = sizeof thread->stack;
    size += stack_capture(&thread->walker, thread->scratch + size, sizeof thread->scratch - size);
    message_send(&thread->stack.head, size);
    log->stacks_paid_ns = MAX(log->stacks_paid_ns, start - STACK_CREDIT_NS) +
                          STACK_COST_FACTOR * MIN(now_ns() + STACK_CREDIT_NS - start, NS_PER_MS);
}

/* A place is a guess, from the call, the two kernels before it and the depth of the stack. */
void calls_add(struct thread *thread, struct gputap_call call)
{
    call.tid = thread->tid;
    call.place = hash_mix(call.site.id, (uintptr_t)__builtin_frame_address(0));
    send_stack_once(thread, call.place);
    append(&thread->log, &call);

    uint64_t now = clock_ns(CLOCK_REALTIME);
    if (now > call.end_ns + WORTH_NOTING_NS)
        append(&thread->log, &(struct gputap_call){call.end_ns, now, .tid = call.tid,
                                                   .kind = GPUTAP_CALL_TRACING});
}

void calls_notice(struct thread *thread, const struct host_call *api, const struct cupti_call *call)
{
    void *const *parameters = call->parameters;

    if (call->site == CUPTI_ENTER) {
        thread->log.entered_id = call->correlation_id;
        thread->log.entered_ns = clock_ns(CLOCK_REALTIME);
        return;
    }
    if (thread->log.entered_id != call->correlation_id || (call->result && *call->result))
        return;

    const uint32_t *previous = thread->sites.previous;
    __u64 end_ns = clock_ns(CLOCK_REALTIME), name = name_id(name_intern(call->function));
    struct gputap_call entry = {
        .start_ns = thread->log.entered_ns,
        .end_ns = end_ns,
        .site = {.id = hash_mix(name, (uint64_t)previous[0] << 32 | previous[1]), .name = name},
        .event = api->event_at ? (uintptr_t)parameters[api->event_at - 1] : 0,
        .correlation_id = call->correlation_id,
        .kind = api->kind,
    };
    /* It fails for a stream of another context, which then stays unknown. */
    if (api->stream_at &&
        cupti.GetStreamIdEx(call->context, parameters[api->stream_at - 1],
                            strstr(call->function, "_ptsz") != NULL, &entry.stream))
        entry.stream = 0;
    calls_add(thread, entry);
}

void calls_add_range(const char *name, __u64 start_ns, __u64 end_ns)
{
    int saved_errno = errno;
    struct thread *thread = thread_self();

    if (thread) {
        struct call_log *log = &thread->log;
        struct gputap_message *head = &log->ranges.head;

        pthread_mutex_lock(&log->lock);
        if (!head->count)
            *head = ARRAY_HEAD(GPUTAP_MSG_RANGES, struct gputap_range);

        struct gputap_range *range = &log->ranges.at[head->count++];
        *range = (struct gputap_range){start_ns, end_ns, .tid = thread->tid};
        memcpy(range->name, name, strnlen(name, sizeof range->name - 1));
        if (head->count == COUNT_OF(log->ranges.at))
            message_flush(head);
        pthread_mutex_unlock(&log->lock);
    }
    errno = saved_errno;
}

void calls_flush(void)
{
    struct thread *thread;

    for (unsigned i = 0; (thread = thread_at(i)); i++) {
        pthread_mutex_lock(&thread->log.lock);
        message_flush(&thread->log.calls.head);
        message_flush(&thread->log.ranges.head);
        pthread_mutex_unlock(&thread->log.lock);
    }
}
