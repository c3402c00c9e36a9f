#include "agent/front/hold.h"

#include "agent/base/barrier.h"
#include "agent/base/captures.h"
#include "agent/front/contexts.h"

#define BRIEF_NS (20 * NS_PER_MS)
#define SHORT_QUEUE_NS (5 * NS_PER_MS)
#define WATCH_NS (250 * NS_PER_MS) /* waits in which nobody is held */
#define BLIND_HOLD_NS                                                                              \
    (500 * NS_PER_MS) /* well over what a throttled process needs to start CUPTI */
#define POLL_NS (100 * NS_PER_US)

static const char *obstacle(void)
{
    return captures.open ? "a stream capture is open" : "a thread stays in a driver call";
}

static bool await_mark(uint64_t deadline, uint64_t patience_ns)
{
    while (!contexts_have_reached_mark()) {
        if (now_ns() > deadline || barrier_held_ns() > patience_ns || agent.is_exiting)
            return false;
        sleep_ns(POLL_NS);
    }
    return true;
}

/* With nobody held, finds out how much work the GPU has queued, and that it ends at all. */
static const char *measure_queue(struct hold *hold, uint64_t *queue_ns)
{
    if (!hold->marked_ns) {
        contexts_discover();
        if (!barrier_stop_captures(BRIEF_NS))
            return "a stream capture is open";

        bool is_marked = contexts_mark();
        barrier_open();
        if (!is_marked)
            return "the driver does not say whether the GPU is idle";
        hold->marked_ns = now_ns();
    }
    if (!await_mark(now_ns() + WATCH_NS, UINT64_MAX))
        return "the GPU has not finished its earlier work";
    *queue_ns = now_ns() - hold->marked_ns;
    hold->marked_ns = 0;
    return NULL;
}

/* Just after the program has waited for the GPU itself, holding it loses the least. */
const char *hold_threads(struct hold *hold, uint64_t longest_ns)
{
    uint64_t queue_ns = 0;
    const char *why = measure_queue(hold, &queue_ns);
    uint64_t patience_ns = MIN(BRIEF_NS + 2 * queue_ns, longest_ns);

    if (why)
        return why;
    if (queue_ns < SHORT_QUEUE_NS ? !barrier_close(patience_ns)
                                  : !barrier_close_at_sync(WATCH_NS, patience_ns))
        return obstacle();
    contexts_discover();
    if (contexts_mark() && await_mark(now_ns() + WATCH_NS + patience_ns, patience_ns))
        return NULL;
    barrier_open();
    return "the GPU does not go idle while launches are held back";
}

/* CUPTI may then wait for a kernel that never ends, so the threads do not wait for CUPTI long. */
const char *hold_threads_blindly(void)
{
    if (!barrier_close(BRIEF_NS))
        return obstacle();
    barrier_limit_hold(BLIND_HOLD_NS);
    contexts_discover();
    return NULL;
}
