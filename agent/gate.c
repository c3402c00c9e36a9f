#include "agent/gate.h"

#include <pthread.h>

#include "agent/callbacks.h"
#include "agent/threads.h"
#include "common/base.h"

#define LONGEST_HOLD_NS (2 * NS_PER_S) /* in case the closer is waiting for the thread it holds */
#define UNSEEN_CALLS_NS (100 * NS_PER_MS)
#define POLL_NS (50 * NS_PER_US)

/* The driver's errors that end a capture all the same. */
enum {
    CAPTURE_INVALIDATED = 901,
    CAPTURE_UNJOINED = 904,
};

static pthread_mutex_t door = PTHREAD_MUTEX_INITIALIZER;
static _Atomic pthread_t closer; /* 0 while the gate is open */
static _Atomic uint64_t captures_begun, captures_ended;

/* Calls that began before the callbacks get time to end. Before the first tick there are none. */
int gate_prepare(void)
{
    static bool has_waited;
    int error = callbacks_enable(DRIVER_LAUNCHES | GPU_WORK_CALLS);

    if (!has_waited && agent.ticks)
        sleep_ns(UNSEEN_CALLS_NS);
    has_waited = true;
    return error;
}

void gate_enter(struct thread *thread, enum passage passage)
{
    thread->is_inside = true;

    pthread_t holder = closer;
    if (!holder || pthread_equal(holder, pthread_self()))
        return;
    if (captures_ended < captures_begun && passage != CAPTURE_START)
        return; /* the capture may need this call to end */

    struct timespec until = to_timespec(clock_ns(CLOCK_REALTIME) + LONGEST_HOLD_NS);
    thread->is_inside = false;
    bool is_locked = pthread_mutex_timedlock(&door, &until) == 0;
    thread->is_inside = true;
    if (is_locked)
        pthread_mutex_unlock(&door);
}

void gate_leave(struct thread *thread, enum passage passage, int result)
{
    if (passage == CAPTURE_START && !result)
        captures_begun++;
    else if (passage == CAPTURE_END &&
             (!result || result == CAPTURE_INVALIDATED || result == CAPTURE_UNJOINED))
        captures_ended++;
    atomic_store_explicit(&thread->is_inside, false, memory_order_release);
}

static bool is_clear(void)
{
    uint64_t begun = captures_begun;
    const struct thread *thread;

    if (captures_ended < begun)
        return false;
    for (unsigned i = 0; (thread = thread_at(i)); i++)
        if (thread->is_inside)
            return false;
    return captures_begun == begun;
}

bool gate_close(uint64_t patience_ns)
{
    uint64_t deadline = now_ns() + patience_ns;

    pthread_mutex_lock(&door);
    closer = pthread_self();
    while (!is_clear()) {
        if (now_ns() > deadline) {
            gate_open();
            return false;
        }
        sleep_ns(POLL_NS);
    }
    return true;
}

void gate_open(void)
{
    closer = 0;
    pthread_mutex_unlock(&door);
}
