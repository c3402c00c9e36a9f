/*
 * The streams that the program has launched into, by which the worker can tell whether the GPU is
 * idle. Asking about a stream that is capturing fails the capture, and asking about one that has
 * been destroyed can crash. So a thread that begins either first waits for any question in
 * progress.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    MOST_STREAMS = 128
};

enum gpu_state {
    GPU_UNKNOWN,
    GPU_BUSY,
    GPU_IDLE,
};

/* On the program's threads. The first is for one that holds the contexts. */
void streams_note(void *context, void *stream);
void streams_before_capture(void); /* which is listed as open already */
void streams_before_destroy(const void *stream);

/* When contexts may have ended. Any thread. */
void streams_forget_all(void);

/* Worker only. */
enum gpu_state streams_poll(void);

struct stream_states {
    uint32_t device; /* of the first that is busy */
    size_t count, busy;
    struct stream_state {
        void *stream;
        enum gpu_state state;
    } at[2 * MOST_STREAMS];
};

/*
 * Worker only. Asks about every stream, and about the default stream of each context, which is all
 * that can be named of work that is older than the front.
 */
void streams_poll_each(struct stream_states *states, bool knows_captures);
