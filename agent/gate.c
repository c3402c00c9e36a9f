#include "agent/gate.h"

#include <pthread.h>

#include "agent/threads.h"
#include "common/base.h"

#define LONGEST_HOLD_NS (2 * NS_PER_S) /* in case the closer is waiting for the thread it holds */
#define POLL_NS (50 * NS_PER_US)

static pthread_mutex_t door = PTHREAD_MUTEX_INITIALIZER;
static _Atomic pthread_t closer; /* 0 while the gate is open */
static const struct thread *_Atomic last_to_transfer;
static atomic_uint handovers;
static atomic_bool awaits_captures;
static _Atomic uint64_t captures_begun, captures_ended;

void gate_enter(struct thread *thread, enum passage passage)
{
    if (passage == IN_TRANSFER && RELAXED(last_to_transfer) != thread) {
        SET_RELAXED(last_to_transfer, thread);
        SET_RELAXED(handovers, RELAXED(handovers) + 1);
    }
    thread->passage = passage;

    pthread_t holder = closer;
    if (!holder || pthread_equal(holder, pthread_self()))
        return;
    if (awaits_captures && captures_ended < captures_begun && passage != IN_CAPTURE_START)
        return; /* it may be what ends a capture */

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

void gate_note_capture(bool has_begun)
{
    if (has_begun)
        captures_begun++;
    else
        captures_ended++;
}

static bool is_anyone_in(enum passage passage)
{
    const struct thread *thread, *self = thread_if_known();

    for (unsigned i = 0; (thread = thread_at(i)); i++) {
        enum passage own = thread->passage;
        if (own != OUTSIDE && own <= passage && thread != self)
            return true;
    }
    return false;
}

static bool is_clear(enum passage passage)
{
    uint64_t begun = captures_begun;

    if (!awaits_captures)
        return !is_anyone_in(passage);
    return captures_ended >= begun && !is_anyone_in(passage) && captures_begun == begun;
}

bool gate_close(enum passage passage, uint64_t patience_ns)
{
    uint64_t deadline = patience_ns ? now_ns() + patience_ns : 0;

    if (patience_ns ? pthread_mutex_lock(&door)
                    : is_anyone_in(passage) || pthread_mutex_trylock(&door))
        return false;
    awaits_captures = passage == IN_GPU_WORK;
    closer = pthread_self();
    while (!is_clear(passage)) {
        if (!deadline || now_ns() > deadline) {
            gate_open();
            return false;
        }
        sleep_ns(POLL_NS);
    }
    return true;
}

bool gate_is_mine(void)
{
    return pthread_equal(closer, pthread_self());
}

unsigned gate_take_handovers(void)
{
    return atomic_exchange(&handovers, 0);
}

void gate_open(void)
{
    closer = 0;
    pthread_mutex_unlock(&door);
}
