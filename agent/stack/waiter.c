#include "agent/stack/waiter.h"

#include <string.h>

/* A custom Function on another of the engine's threads may wait too, for a pass inside the pass. */
static bool is_waiting(const struct frames *frames)
{
    return frames_backward_caller(frames) != NO_MARKER &&
           frames->python.frames[frames->python.count - 1].place.role != ROLE_NODE;
}

/* Counts up to two. */
static unsigned count_waiters(struct frames *frames, uintptr_t engine_thread,
                              struct python_thread *found)
{
    unsigned count = 0;

    for (struct python_thread thread = {0}; count < 2 && python_next_thread(&thread);) {
        if (thread.handle == engine_thread)
            continue;
        python_glance(&frames->other, &frames->python, thread.state);
        if (is_waiting(frames)) {
            *found = thread;
            count++;
        }
    }
    return count;
}

void waiter_find(struct waiter *waiter, struct frames *frames, uintptr_t engine_thread, int pass)
{
    struct python_stack *python = &frames->python;
    struct python_thread thread = {0};

    if (pass >= 0 && pass == waiter->pass)
        return;
    waiter->pass = pass;
    waiter->size = (size_t)(frames_put_marker(waiter->bytes) - waiter->bytes);
    waiter->count = count_waiters(frames, engine_thread, &thread);
    if (waiter->count != 1 || !thread.handle)
        return;
    python_walk_other(&frames->other, python, thread.state);

    size_t caller = frames_backward_caller(frames);
    if (caller == NO_MARKER)
        return;

    /* The waiter runs the pass's CPU nodes itself. Their frames are no callers of this thread's. */
    python->count -= caller;
    memmove(python->frames, python->frames + caller, python->count * sizeof python->frames[0]);
    frames->native_count = 0;

    char *end = frames_put(frames, (struct frames_plan){.handle = thread.handle}, waiter->bytes,
                           sizeof waiter->bytes);
    waiter->size = (size_t)(end - waiter->bytes);
}
