#include "agent/gate.h"

#include <pthread.h>

#include "agent/threads.h"
#include "common/base.h"

#define LONGEST_HOLD_NS (2 * NS_PER_S) /* in case the closer is waiting for the thread it holds */
#define POLL_NS (50 * NS_PER_US)

static pthread_mutex_t door = PTHREAD_MUTEX_INITIALIZER;
static _Atomic pthread_t closer; /* 0 while the gate is open */

void gate_enter(struct thread *thread, enum passage passage)
{
    thread->passage = passage;

    pthread_t holder = closer;
    if (!holder || pthread_equal(holder, pthread_self()))
        return;

    struct timespec until = to_timespec(clock_ns(CLOCK_REALTIME) + LONGEST_HOLD_NS);
    thread->passage = OUTSIDE;
    bool is_locked = pthread_mutex_timedlock(&door, &until) == 0;
    thread->passage = passage;
    if (is_locked)
        pthread_mutex_unlock(&door);
}

void gate_leave(struct thread *thread)
{
    atomic_store_explicit(&thread->passage, OUTSIDE, memory_order_release);
}

static bool is_anyone_in(enum passage passage)
{
    const struct thread *thread;

    for (unsigned i = 0; (thread = thread_at(i)); i++) {
        enum passage own = thread->passage;
        if (own != OUTSIDE && own <= passage)
            return true;
    }
    return false;
}

bool gate_close(enum passage passage, uint64_t patience_ns)
{
    uint64_t deadline = patience_ns ? now_ns() + patience_ns : 0;

    if (patience_ns ? pthread_mutex_lock(&door)
                    : is_anyone_in(passage) || pthread_mutex_trylock(&door))
        return false;
    closer = pthread_self();
    while (is_anyone_in(passage)) {
        if (!deadline || now_ns() > deadline) {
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
