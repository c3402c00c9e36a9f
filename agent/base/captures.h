/*
 * The stream captures that are open, each known by the stream that began it. Lock-free; any thread.
 */
#pragma once

#include "agent/base/threads.h"

struct captures {
    atomic_uint open;  /* how many */
    atomic_uint epoch; /* rises whenever a stream may have begun to capture */
};

extern struct captures captures;

/* `thread` tells one thread's default stream from another's. */
void captures_add(const struct thread *thread, const void *stream);
void captures_remove(const struct thread *thread, const void *stream);

/* After cuStreamBeginCapture, whose stream has been added, and cuStreamEndCapture. */
void captures_after_begin(struct thread *thread, const void *stream, int result);
void captures_after_end(struct thread *thread, const void *stream, int result);

/*
 * Takes the driver's word on whether a stream is capturing. That finds a capture which began before
 * the agent was watching, and one whose end it missed.
 */
void captures_observe(const struct thread *thread, const void *stream, bool is_capturing);

/* For when the agent stops watching. */
void captures_forget_all(void);
