/* The signal frames of Linux on x86-64, from which rt_sigreturn restores a thread. */
#pragma once

#include <sys/user.h>

#include "collector/util/vec.h"

enum {
    SYSTEM_CALL_BYTES = 2,
    CODE_SEGMENT_64 = 0x33,
};

/* The kernel's own errno values, for a call that was broken off. Only a tracer sees them. */
enum {
    RESTART_IF_ALLOWED = 512,
    RESTART_ALWAYS = 513,
    RESTART_UNLESS_HANDLED = 514,
    RESTART_THE_REST = 516,
};

bool is_to_restart(const struct user_regs_struct *registers);

/*
 * Fills `frame`, which must be empty, and returns where on the thread's stack it belongs. With the
 * stack pointer there, `ret` leads to `signal_return`, and that back to the given state.
 */
uint64_t frame_build(struct bytes *frame, const struct user_regs_struct *registers,
                     uint64_t signal_mask, const struct bytes *vector_state,
                     uint64_t signal_return);

/* Whether a stretch of stack has a frame of the kernel's, or the remains of one. */
bool frame_is_among(const uint64_t *words, size_t count);
