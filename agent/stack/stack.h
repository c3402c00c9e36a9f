/*
 * A thread's stack: native and Python frames in their true order, with PyTorch's modules among
 * them, then a launch's collective, then record_function ranges, then NVTX ranges. In a backward
 * pass it has one marker. On the engine's own threads that comes last, and the Python frames and
 * ranges of the caller follow it.
 */
#pragma once

#include <stddef.h>

#include "agent/stack/compiled.h"
#include "agent/stack/frames.h"
#include "agent/stack/owner.h"
#include "agent/stack/waiter.h"

/*
 * One thread's caches and working space, too large for the program's own stack. All zero at first.
 */
struct stack_walker {
    /* PyTorch's number for the autograd node of the last stack_capture. */
    struct {
        uint64_t sequence;
        bool is_known, is_backward;
    } autograd;

    bool has_autograd_name; /* the walker's thread */
    struct unwinder unwinder;
    struct frames frames;
    struct waiter waiter;
    struct compiled_reader compiled;
    uintptr_t copied_stack[16 << 10]; /* of another thread */
};

/* Worker only, once. */
void stack_init(void);

/* Worker only, every tick: finds a PyTorch that was loaded after stack_init. */
void stack_refresh(void);

/* Call on the thread that will use the walker. */
void stack_walker_reset(struct stack_walker *walker);

/*
 * Writes the calling thread's frames as <gputap/messages.h> has them; returns the bytes used.
 * `collective` may be NULL.
 */
size_t stack_capture_with(struct stack_walker *walker, const struct collective *collective,
                          char *out, size_t room);

/* The same in a launch, with the collective that NCCL makes it for, if any. */
size_t stack_capture(struct stack_walker *walker, char *out, size_t room);

/*
 * Writes those of a thread that runs on, from an agent thread with a walker of its own. There are
 * native frames only if the thread is blocked, and no frames at all if it is gone.
 */
size_t stack_capture_other(struct stack_walker *walker, const struct stack_owner *owner, char *out,
                           size_t room);
