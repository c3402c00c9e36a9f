/*
 * The barrier knows which of the program's threads are in driver calls, and can hold the others
 * outside. Some of CUPTI's switches are unsafe under such a call, or during a stream capture.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct thread;

/* What a driver call means to the barrier. */
enum passage {
    UNWATCHED,
    GPU_WORK, /* any call that launches, copies or loads code */
    CAPTURE_START,
    CAPTURE_END,
};

/* On the program's threads, before and after a call. `result` is the driver's. */
void barrier_enter(struct thread *thread, enum passage passage);
void barrier_leave(struct thread *thread, enum passage passage, int result);

/*
 * Worker only. Waits for a moment without a watched call or a capture, and returns whether one
 * came. If so, no thread enters until barrier_open. Close it before taking any lock that a call may
 * need.
 */
bool barrier_close(uint64_t patience_ns);
void barrier_open(void);
