#include "agent/sources/host/host.h"

#include <gputap/steps.h>
#include <unistd.h>

#include "agent/base/options.h"
#include "agent/front/front.h"
#include "agent/front/streams.h"
#include "agent/output/probes.h"
#include "common/base.h"
#include "common/hash.h"

/*
 * Samples cost the worker's time, which is the program's too where cores are short. They come
 * quickly at first and ever more slowly, so that a recording of any length has a few hundred of
 * about equal weight, until they are within their share of the budget.
 */
#define BUDGET_SHARE 0.05
#define SAMPLES_PER_BUDGET 15000.0 /* in the time so far: 150, at a budget of 1% */
#define HURRY_AGAIN_NS (60 * NS_PER_S)
#define FREE_HURRIES 4 /* at the start, and for the first loops that are found */
#define WAKE_UP_NS 10e3
#define SHORTEST_INTERVAL_NS 4e6
#define LONGEST_INTERVAL_NS 1e9
#define UNKNOWN_INTERVAL_NS (100 * NS_PER_MS)

#define LAUNCHING_NS (150 * NS_PER_US) /* a sleep takes 50 µs more */
#define NO_PROCESSOR_PATIENCE_NS (200 * NS_PER_MS)
#define ACTIVE_NS (60 * NS_PER_S)

enum {
    MOST_CANDIDATES = 8
};

/* The source's part of a thread's slot. Worker only. */
struct activity {
    uint64_t launches, launched_ns;
};

/* Worker only. */
struct host {
    struct source source;
    uint32_t main_tid;
    uint64_t random;
    double cost_ns, interval_ns; /* means, for one sample */
    unsigned hurries, loops_found;
    uint64_t hurried_ns, sampled_ns, due_ns;
    struct {
        struct thread *thread; /* or NULL */
        uint64_t cpu_ns;       /* that it had had when it was sampled */
        size_t size;
    } held; /* the message, until it is known whether its running thread launches soon */
    struct stack_walker walker;
    union {
        struct gputap_host_sample sample;
        char bytes[GPUTAP_MESSAGE_MAX];
    } message;
};

static struct host *host_of(struct source *source)
{
    return (struct host *)source;
}

static const struct stack_owner *owner_of(const struct host *host, struct thread *thread)
{
    return &launching(host->source.context, thread)->owner;
}

/* A framework may leave its launches to threads of its own, which wait for the Python program. */
static bool is_candidate(const struct host *host, struct thread *thread, uint64_t now)
{
    struct activity *activity = thread_part(thread, host->source.thread_offset);
    uint64_t launches = launches_of(host->source.context, thread);

    if (launches != activity->launches)
        *activity = (struct activity){launches, now};
    return thread->taken && !thread->is_worker &&
           ((launches && now - activity->launched_ns < ACTIVE_NS) ||
            (owner_of(host, thread)->tid == host->main_tid &&
             stack_owner_has_python(owner_of(host, thread))));
}

static size_t find_candidates(const struct host *host, struct thread **threads, uint64_t now)
{
    struct thread *thread;
    size_t count = 0;

    for (unsigned i = 0; count < MOST_CANDIDATES && (thread = thread_at(i)); i++)
        if (is_candidate(host, thread, now))
            threads[count++] = thread;
    return count;
}

/* Among blocked threads, the one that has launched last is likely to launch next. */
static double claim_of(struct host *host, struct thread *thread, bool is_running)
{
    const struct activity *activity = thread_part(thread, host->source.thread_offset);
    const struct stack_owner *owner = owner_of(host, thread);

    if (is_running)
        return 4 + random_unit(&host->random);
    return (stack_owner_has_python(owner) && !owner->is_autograd ? 2 : 0) +
           (double)activity->launched_ns / (double)host->sampled_ns;
}

/* The thread that the idle GPU is waiting for. Adds its state to the flags. */
static struct thread *find_culprit(struct host *host, struct thread **threads, size_t count,
                                   __u32 *flags)
{
    struct thread *culprit = NULL;
    double best = -1;

    for (size_t i = 0; i < count; i++) {
        bool is_running = stack_owner_is_running(owner_of(host, threads[i]));
        double claim = claim_of(host, threads[i], is_running);

        *flags |= is_running ? GPUTAP_THREAD_IS_RUNNING : 0;
        if (claim > best) {
            best = claim;
            culprit = threads[i];
        }
    }
    return culprit;
}

static struct thread *find_waiter(struct thread **threads, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (RELAXED(threads[i]->is_waiting))
            return threads[i];
    return NULL;
}

/*
 * Tells a thread that launches as fast as it can from one that is busy with something else, and
 * sends its sample. That goes by the thread's own processor time: on a busy host it may have been
 * waiting for a processor, even for the worker's, and the sample is then held for longer.
 */
static void send_if_known(struct host *host)
{
    struct thread *thread = host->held.thread;
    const struct activity *activity = thread_part(thread, host->source.thread_offset);
    uint64_t ran_ns = stack_owner_cpu_ns(owner_of(host, thread)) - host->held.cpu_ns;
    uint64_t launches = launches_of(host->source.context, thread) - activity->launches;

    if (!launches && ran_ns < LAUNCHING_NS &&
        now_ns() < host->sampled_ns + NO_PROCESSOR_PATIENCE_NS &&
        stack_owner_is_running(owner_of(host, thread)))
        return;
    if (launches && ran_ns <= 2 * LAUNCHING_NS * (launches + 1))
        host->message.sample.flags |= GPUTAP_THREAD_LAUNCHES;
    message_send(&host->message.sample.head, host->held.size);
    host->held.thread = NULL;
}

/* Returns false if nothing can be said about the GPU. */
static bool sample(struct host *host, uint64_t now)
{
    struct gputap_host_sample *sample = &host->message.sample;
    struct thread *threads[MOST_CANDIDATES];
    size_t count = find_candidates(host, threads, now), size = sizeof *sample;
    enum gpu_state state = count && front_knows_captures() ? streams_poll() : GPU_UNKNOWN;

    if (state == GPU_UNKNOWN)
        return false;
    *sample = (struct gputap_host_sample){MESSAGE_HEAD(GPUTAP_MSG_HOST_SAMPLE, *sample), now,
                                          (__u64)host->interval_ns,
                                          .flags = state == GPU_IDLE ? GPUTAP_GPU_IS_IDLE : 0};

    struct thread *thread = state == GPU_IDLE ? find_culprit(host, threads, count, &sample->flags)
                                              : find_waiter(threads, count);
    if (thread) {
        host->held.cpu_ns = stack_owner_cpu_ns(owner_of(host, thread));
        sample->tid = owner_of(host, thread)->tid;
        sample->flags |= RELAXED(thread->is_waiting) ? GPUTAP_THREAD_WAITS : 0;
    }
    if (thread && options.stacks)
        size += stack_capture_other(&host->walker, owner_of(host, thread),
                                    host->message.bytes + size, sizeof host->message - size);
    if (thread && sample->flags & GPUTAP_THREAD_IS_RUNNING) {
        uint64_t passed_ns = now_ns() - now;

        host->held.thread = thread;
        host->held.size = size;
        send_if_known(host);
        if (host->held.thread && passed_ns < LAUNCHING_NS) {
            sleep_ns(LAUNCHING_NS - passed_ns);
            send_if_known(host);
        }
        return true;
    }
    if (state == GPU_BUSY && thread && !RELAXED(thread->is_waiting)) { /* it has moved on */
        sample->flags = 0;
        size = sizeof *sample;
    }
    message_send(&sample->head, size);
    return true;
}

static void hurry(struct host *host, uint64_t now)
{
    if (host->hurries++ < FREE_HURRIES || now > host->hurried_ns + HURRY_AGAIN_NS)
        host->hurried_ns = now;
}

/* Samples at a fixed interval could meet a loop at the same point every time. */
static uint64_t jittered(struct host *host, double interval_ns)
{
    return (uint64_t)(interval_ns * (0.5 + random_unit(&host->random)));
}

/* The interval follows the mean cost and not this sample's, which depends on what it found. */
static uint64_t sample_and_plan(struct host *host)
{
    struct source *self = &host->source;
    uint64_t now = host->sampled_ns = now_ns(), cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

    if (!sample(host, now))
        return now + jittered(host, UNKNOWN_INTERVAL_NS);

    double cost_ns = (double)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns) + WAKE_UP_NS;
    host->cost_ns += (cost_ns - host->cost_ns) / 32;
    if (host->loops_found != self->context->loops_found)
        hurry(host, now);
    host->loops_found = self->context->loops_found;

    double early_ns = (double)(now - host->hurried_ns) / (SAMPLES_PER_BUDGET * options.budget);
    double paced_ns = MIN(early_ns, host->cost_ns / (BUDGET_SHARE * options.budget));
    host->interval_ns = CLAMP(self->context->requests.set & REQUEST_TIMELINE ? 0 : paced_ns,
                              SHORTEST_INTERVAL_NS, LONGEST_INTERVAL_NS);
    return now + jittered(host, host->interval_ns);
}

static uint64_t wake(struct source *self)
{
    struct host *host = host_of(self);

    if (host->held.thread)
        send_if_known(host);
    else
        host->due_ns = sample_and_plan(host);

    uint64_t now = now_ns();
    return host->held.thread ? now + (now - host->sampled_ns) : host->due_ns;
}

static int start(struct source *self)
{
    struct host *host = host_of(self);

    if (!host->random)
        stack_walker_reset(&host->walker);
    host->main_tid = (uint32_t)getpid();
    host->random = agent.instance | 1;
    host->interval_ns = SHORTEST_INTERVAL_NS;
    host->hurries = 0;
    host->held.thread = NULL;
    hurry(host, now_ns());
    return 0;
}

const struct source_type host_source = {
    .size = sizeof(struct host),
    .thread_size = sizeof(struct activity),
    .is_wanted = has_message_listener,
    .start = start,
    .wake = wake,
};
