/*
 * Reads the calling thread's CPython frames, for versions 3.10 to 3.15. It needs no GIL: the
 * thread is inside a launch call, so its frames stand still, and they keep their code alive.
 * Any other version, and a build with another object header, gives no frames.
 * python_other.h builds on this for the frames of other threads.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "agent/stack/python_code.h"

enum {
    MAX_PYTHON_FRAMES = 256,
    PYTHON_CHUNK = 4096,
    PYTHON_CHUNKS = 8,
};

struct cached_line {
    const char *code;
    uintptr_t position, name;
    struct code_place place;
};

struct chunk {
    uintptr_t start;
    size_t size;
    char *bytes;
};

struct python_stack {
    size_t count;
    struct python_frame frames[MAX_PYTHON_FRAMES]; /* innermost first */

    /*
     * Copies of the memory that this walk read last. Frames lie side by side, so one serves many.
     */
    size_t chunks_read;
    struct chunk chunks[PYTHON_CHUNKS];
    uintptr_t stack_top; /* 0 if the walk runs on another stack than the thread's own */

    bool has_failed_read; /* in this walk */
    bool is_own;          /* this walk is of the calling thread */
    bool is_in_place;     /* and reads frames in place */
    bool is_main_thread;
    bool is_trusted; /* the calling thread's next walk may */
    struct cached_line lines[512];
    const char *checked_codes[1024][2]; /* these and their strings were seen to be readable */
    char chunk_bytes[PYTHON_CHUNKS][PYTHON_CHUNK];
};

/* Call on the thread that will use it. */
void python_reset(struct python_stack *stack);

/* The bounds are those of the thread's native stack. */
void python_walk(struct python_stack *stack, uintptr_t stack_bottom, uintptr_t stack_top);

/* Writes function, NUL and file of a frame from python_walk, and returns their end. */
char *python_put_names(char *out, const struct python_frame *frame);

/* Follows the chain of frames of any PyThreadState. Nothing is checked, and no place is set. */
void python_read_frames(struct python_stack *stack, uintptr_t thread);

/* A word that should be part of the frame, but may lie anywhere. 0 if it cannot be read. */
uintptr_t python_frame_word(struct python_stack *stack, const struct python_frame *frame,
                            uintptr_t address);
