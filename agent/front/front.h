/*
 * The front is the agent's wrappers round the driver's public entry points, outside both the driver
 * and CUPTI. It reports launches while CUPTI is away, and can hold every thread outside the driver
 * for CUPTI to come or go. Worker only.
 */
#pragma once

#include "agent/base/launch.h"

/* Once, before threads_init. `before_exit` is for _exit, which runs no exit handlers. */
int front_init(struct launch_listener listener, void (*before_exit)(void));

/*
 * `is_late`: the program may be using CUDA already. -ENOTSUP if no driver was found, and -EAGAIN
 * while the program keeps loading libraries. Repeating looks for pointers that are new.
 */
int front_place(bool is_late);

/*
 * Puts every pointer back, and destroys the agent's events. Repeating does nothing. Only dlsym
 * stays wrapped, and only in a program with Triton that CUPTI has been in, so that Proton can still
 * start.
 */
void front_remove(void);

/* For how long it has been in place, or 0 if it is not. */
uint64_t front_age_ns(void);
bool front_has_seen_launch(void);

/* Whether a call that is older than the front, which cannot be held, may well still be running. */
bool front_is_new(void);

/*
 * Whether a stream capture that is older than the front would have shown itself by now. The driver
 * cannot be asked, and asking whether the GPU is idle would fail that capture.
 */
bool front_knows_captures(void);

/* The runtime starts up through the driver's private functions, where no thread can be held. */
bool front_is_past_start_up(void);

/* While wide, the front wraps the cheap getters too, as it must before CUPTI comes or goes. */
bool front_widen(bool is_late);
void front_narrow(void);

/* Looks again for pointers that were missed. Returns whether any turned up since the last call. */
bool front_find_missed(void);

/*
 * From front_claim_cupti until front_yield_cupti, a thread that calls into CUPTI waits for the
 * agent to leave it. The claim fails once any has called, which only another tool does.
 */
bool front_claim_cupti(void);
void front_yield_cupti(void);
void front_note_cupti(void *library); /* it has been started */
bool front_has_other_tool(void);

/* With the threads held: CUPTI reports launches from now on, or the front does again. */
void front_set_visited(bool is_visited);

/* With the threads held or not: CUPTI is resident, and the front does nothing more. */
void front_retire(void);

/* Whether a thread has called that the barrier cannot hold. */
bool front_has_stray(void);
