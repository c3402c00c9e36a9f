/*
 * Knows which of the program's threads are inside driver calls, and can keep others from entering.
 * Some of CUPTI's switches must not be thrown under such a call, or during a stream capture.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct thread;

enum passage {
    OUTSIDE,
    GPU_WORK, /* any call that launches, copies or loads code */
    CAPTURE_START,
    CAPTURE_END,
};

/* In callbacks, on the program's threads. `result` is the driver's. */
void gate_enter(struct thread *thread, enum passage passage);
void gate_leave(struct thread *thread, enum passage passage, int result);

/* Worker only, before its first gate_close. */
int gate_prepare(void);

/* Waits for a moment without such a call or capture. If it comes, none enters before gate_open. */
bool gate_close(uint64_t patience_ns);
void gate_open(void);
