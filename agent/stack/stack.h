/* The stack of a picked launch: native and Python frames in their true order, then NVTX ranges. */
#pragma once

#include <stddef.h>

#include "agent/stack/owner.h"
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

    /* PyTorch's number for the autograd node of the last stack_capture. */
    struct {
        uint64_t sequence;
        bool is_known, is_backward;
    } autograd;
};

/* Worker only, once. */
void stack_init(void);

/* Worker only, every tick: finds a PyTorch that was loaded after stack_init. */
void stack_refresh(void);

/* Call on the thread that will use the walker. */
void stack_walker_reset(struct stack_walker *walker);

/* Writes the calling thread's frames as <gputap/messages.h> has them; returns the bytes used. */
size_t stack_capture(struct stack_walker *walker, char *out, size_t room);

/* The same as stack_capture, of a thread that runs on. For an agent thread with its own walker. */
size_t stack_capture_other(struct stack_walker *walker, const struct stack_owner *owner, char *out,
                           size_t room);
