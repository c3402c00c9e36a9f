/*
 * Knows which of the program's threads are inside driver calls, and can keep others from entering.
 * Some of CUPTI's switches must not be thrown under such a call.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct thread;

/* Each includes those before it. */
enum passage {
    OUTSIDE,
    IN_TRANSFER, /* a copy, a memset, or a graph launch, which may have either */
    IN_CAPTURE_START,
    IN_GPU_WORK, /* anything else that launches or loads code */
};

/* In callbacks, on the program's threads. */
void gate_enter(struct thread *thread, enum passage passage);
void gate_leave(struct thread *thread);

/* As the call that began or ended a stream capture returns, before it leaves the gate. */
void gate_note_capture(bool has_begun);

/*
 * Waits until no other thread is in such a call, and for IN_GPU_WORK until no stream is being
 * captured. If it returns true, none enters before gate_open.
 */
bool gate_close(enum passage passage, uint64_t patience_ns);
void gate_open(void);
bool gate_is_mine(void);

/* About how often a transfer has followed another thread's since the last call. */
unsigned gate_take_handovers(void);
