/*
 * PyTorch runs a GPU's backward pass on a thread of its own, which has no Python caller. The thread
 * that asked for the pass waits meanwhile, and its frames say where the work belongs.
 */
#pragma once

#include "agent/stack/frames.h"

struct waiter {
    int pass;       /* for which `bytes` hold, or -1 */
    unsigned count; /* of the threads that wait, up to two */
    size_t size;
    char bytes[20 << 10]; /* the marker, then the frames of the thread that waits, if just one does
                           */
};

/*
 * Fills `waiter` for the engine's thread with this pthread_t, and uses `frames` as working space.
 * A waiter stands still until its pass ends, so nothing is read again for the same `pass`.
 */
void waiter_find(struct waiter *waiter, struct frames *frames, uintptr_t engine_thread, int pass);
