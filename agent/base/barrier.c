#include "agent/base/barrier.h"

#include <pthread.h>

#include "agent/base/threads.h"
#include "common/base.h"

#define LONGEST_HOLD_NS (2 * NS_PER_S) /* in case the worker waits for a thread that it holds */
#define POLL_NS (50 * NS_PER_US)

/* The driver's errors that end a capture all the same. */
enum {
    CAPTURE_INVALIDATED = 901,
    CAPTURE_UNJOINED = 904,
};

static pthread_mutex_t door = PTHREAD_MUTEX_INITIALIZER;
static _Atomic pthread_t closer; /* 0 while the barrier is open */
static _Atomic uint64_t captures_begun, captures_ended;

void barrier_enter(struct thread *thread, enum passage passage)
{
    thread->is_in_driver = true;

    pthread_t holder = closer;
    if (!holder || pthread_equal(holder, pthread_self()))
        return;
    if (captures_ended < captures_begun && passage != CAPTURE_START)
        return; /* the capture may need this call to end */

    struct timespec until = to_timespec(clock_ns(CLOCK_REALTIME) + LONGEST_HOLD_NS);
    thread->is_in_driver = false;
    bool is_locked = pthread_mutex_timedlock(&door, &until) == 0;
    thread->is_in_driver = true;
    if (is_locked)
        pthread_mutex_unlock(&door);
}

void barrier_leave(struct thread *thread, enum passage passage, int result)
{
    if (passage == CAPTURE_START && !result)
        captures_begun++;
    else if (passage == CAPTURE_END &&
             (!result || result == CAPTURE_INVALIDATED || result == CAPTURE_UNJOINED))
        captures_ended++;
    atomic_store_explicit(&thread->is_in_driver, false, memory_order_release);
}

static bool is_clear(void)
{
    uint64_t begun = captures_begun;
    const struct thread *thread;

    if (captures_ended < begun)
        return false;
    for (unsigned i = 0; (thread = thread_at(i)); i++)
        if (thread->is_in_driver)
            return false;
    return captures_begun == begun;
}

bool barrier_close(uint64_t patience_ns)
{
    uint64_t deadline = now_ns() + patience_ns;

    pthread_mutex_lock(&door);
    closer = pthread_self();
    while (!is_clear()) {
        if (now_ns() > deadline) {
            barrier_open();
            return false;
        }
        sleep_ns(POLL_NS);
    }
    return true;
}

void barrier_open(void)
{
    closer = 0;
    pthread_mutex_unlock(&door);
}
