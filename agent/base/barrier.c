#include "agent/base/barrier.h"

#include <limits.h>
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/base/captures.h"

#define LONGEST_HOLD_NS (3 * NS_PER_S) /* in case the worker waits for a thread that it holds */
#define UNHELD_PATIENCE_FACTOR 10
#define POLL_NS (50 * NS_PER_US)

struct barrier barrier = {.longest_hold_ns = LONGEST_HOLD_NS};
static unsigned closings; /* worker only */

void barrier_init(void)
{
    barrier.needs_fence = syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0);
}

uint64_t barrier_held_ns(void)
{
    uint64_t since = barrier.held_since_ns;
    return since ? now_ns() - since : 0;
}

static bool must_wait(enum barrier_level from)
{
    return barrier.level >= from && (from == BARRIER_NO_CAPTURES || !captures.open) &&
           barrier_held_ns() < barrier.longest_hold_ns;
}

void barrier_wait(struct thread *thread, enum barrier_level from)
{
    int saved_errno = errno;

    for (unsigned level = barrier.level; !thread->is_worker && must_wait(from);
         level = barrier_mark(thread)) {
        struct timespec nap = to_timespec(10 * NS_PER_MS);

        atomic_compare_exchange_strong(&barrier.held_since_ns, &(uint64_t){0}, now_ns());
        barrier_leave(thread);
        syscall(SYS_futex, &barrier.level, FUTEX_WAIT_PRIVATE, MAX(level, from), &nap, NULL, 0);
    }
    errno = saved_errno;
}

/*
 * The capture is listed before the level is read, so that the worker sees the one or the thread the
 * other. A thread that is capturing already must go on, or its first capture would never end.
 */
void barrier_enter_capture(struct thread *thread, const void *stream)
{
    for (bool is_nested = thread->captures && captures.open;;) {
        barrier_mark(thread);
        if (!is_nested)
            barrier_wait(thread, BARRIER_NO_CAPTURES);
        captures_add(thread, stream);
        if (is_nested || !must_wait(BARRIER_NO_CAPTURES))
            return;
        captures_remove(thread, stream);
    }
}

static bool is_clear(enum barrier_level level)
{
    const struct thread *thread;

    if (captures.open)
        return false;
    for (unsigned i = 0; level == BARRIER_CLOSED && (thread = thread_at(i)); i++)
        if (thread->is_in_driver && !thread->is_worker)
            return false;
    return !captures.open;
}

/* A wait in which nobody is held costs the program nothing, and so may last longer. */
static bool raise_to(enum barrier_level level, uint64_t patience_ns)
{
    uint64_t deadline =
        now_ns() + MIN(UNHELD_PATIENCE_FACTOR * patience_ns, patience_ns + NS_PER_S / 4);

    if (closings++)
        return true;
    if (barrier.level == BARRIER_OPEN)
        barrier.held_since_ns = 0;
    barrier.level = level;
    agent.shortcut_epoch++;
    if (!barrier.needs_fence)
        syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0);
    while (!is_clear(level)) {
        if (now_ns() > deadline || barrier_held_ns() > patience_ns || agent.is_exiting) {
            barrier_open();
            return false;
        }
        sleep_ns(POLL_NS);
    }
    return true;
}

bool barrier_stop_captures(uint64_t patience_ns)
{
    return raise_to(BARRIER_NO_CAPTURES, patience_ns);
}

bool barrier_close(uint64_t patience_ns)
{
    return raise_to(BARRIER_CLOSED, patience_ns);
}

bool barrier_close_at_sync(uint64_t watch_ns, uint64_t patience_ns)
{
    barrier.held_since_ns = 0;
    barrier.closes_at_sync = true;
    for (uint64_t deadline = now_ns() + watch_ns; barrier.level == BARRIER_OPEN; sleep_ns(POLL_NS))
        if ((now_ns() > deadline || agent.is_exiting) &&
            atomic_exchange(&barrier.closes_at_sync, false))
            break;
    return barrier_close(patience_ns);
}

void barrier_limit_hold(uint64_t longest_ns)
{
    barrier.longest_hold_ns = longest_ns;
}

void barrier_open(void)
{
    if (--closings)
        return;
    counter_add(GPUTAP_OVERHEAD_NS, barrier_held_ns());
    barrier.level = BARRIER_OPEN;
    barrier.longest_hold_ns = LONGEST_HOLD_NS;
    syscall(SYS_futex, &barrier.level, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}
