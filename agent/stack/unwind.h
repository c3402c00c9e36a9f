/*
 * Walks the calling thread's native stack, without frame pointers.
 *
 * The usual unwinders do not suit a guest in a launch call. glibc's backtrace decodes every frame
 * anew and can crash on bad unwind data; libunwind opens a pipe and changes the signal mask. This
 * one caches a rule for each return address, and reads only memory that it knows to be there.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "agent/stack/cfi.h"

struct native_frame {
    uint64_t address; /* a return address in the function */
    uintptr_t top;    /* the function's locals lie below this */
};

struct registers {
    uintptr_t pc, sp, fp;
};

struct cached_rule {
    uintptr_t address;
    struct unwind_rule rule;
};

/* Part of another thread's stack, from its stack pointer up. */
struct stack_copy {
    uintptr_t start;
    size_t count;
    const uintptr_t *words;
};

struct unwinder {
    uintptr_t stack_bottom, stack_top;
    const struct stack_copy *copy; /* all that may be read, during unwind_copy */
    struct cached_rule cache[2048][2];
};

void unwind_init(void);

/* The bounds of the calling thread's stack; both 1 if they cannot be found. */
void unwind_find_stack(uintptr_t *bottom, uintptr_t *top);

/* Call on the thread that will use it. */
void unwinder_reset(struct unwinder *unwinder);

/* Fills `frames` from the caller outwards, and returns how many there are. */
size_t unwind(struct unwinder *unwinder, struct native_frame *frames, size_t capacity);

/* The same from any registers, once the stack's bounds are known. */
size_t unwind_from(struct unwinder *unwinder, struct registers registers,
                   struct native_frame *frames, size_t capacity);

/* The same for a thread that is blocked at `pc`, whose frame pointer the kernel does not tell. */
size_t unwind_copy(struct unwinder *unwinder, const struct stack_copy *copy, uintptr_t pc,
                   struct native_frame *frames, size_t capacity);
