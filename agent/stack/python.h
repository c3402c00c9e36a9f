/*
 * Reads the calling thread's CPython frames, for versions 3.10 to 3.15. It needs no GIL: the
 * thread is inside a launch call, so its frames stand still, and they keep their code alive.
 * Any other version, and a build with another object header, gives no frames.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    MAX_PYTHON_FRAMES = 256,
    PYTHON_TEXT_MAX = 256,
    PYTHON_CHUNK = 4096,
};

struct python_frame {
    const char *code;
    uintptr_t position; /* the last instruction: its address, or in 3.10 its index */
    uintptr_t anchor;   /* an address in the native frame of the interpreter call that runs it */
    uint32_t copy;      /* of the instructions, of which a free-threaded build has one a thread */
};

struct cached_line {
    const char *code;
    uintptr_t position, name;
    uint32_t line;
};

struct python_stack {
    size_t count;
    struct python_frame frames[MAX_PYTHON_FRAMES]; /* innermost first */

    /* A copy of the memory that was read last. Frames lie side by side, so one serves many. */
    uintptr_t chunk_start;
    size_t chunk_size;
    char chunk[PYTHON_CHUNK];
    uintptr_t stack_top; /* 0 if the walk runs on another stack than the thread's own */

    bool has_failed_read; /* in this walk */
    bool is_main_thread;
    bool is_trusted; /* frames may be read in place */
    struct cached_line lines[512];
    const char *checked_codes[1024][2]; /* these and their strings were seen to be readable */
};

void python_init(void);

/* Whether the process has a CPython whose frames cannot be read. */
bool python_is_unreadable(void);

/* Call on the thread that will use it. */
void python_reset(struct python_stack *stack);

/* The bounds are those of the thread's native stack. */
void python_walk(struct python_stack *stack, uintptr_t stack_bottom, uintptr_t stack_top);
uint32_t python_line(struct python_stack *stack, const struct python_frame *frame);

/* Write at most PYTHON_TEXT_MAX bytes of UTF-8 and return their end. */
char *python_put_function(char *out, const struct python_frame *frame);
char *python_put_file(char *out, const struct python_frame *frame);
