/* The stack of a picked launch: native and Python frames in their true order, then NVTX ranges. */
#pragma once

#include <stddef.h>

#include "agent/stack/python.h"
#include "agent/stack/unwind.h"

enum {
    MAX_NATIVE_FRAMES = 512
};

/* One thread's caches and working space, too large for the program's own stack. */
struct stack_walker {
    struct unwinder unwinder;
    struct native_frame native[MAX_NATIVE_FRAMES];
    struct python_stack python;
};

/* Worker only, once. */
void stack_init(void);

/* Call on the thread that will use the walker. */
void stack_walker_reset(struct stack_walker *walker);

/* Writes the calling thread's frames as <gputap/messages.h> has them; returns the bytes used. */
size_t stack_capture(struct stack_walker *walker, char *out, size_t room);
