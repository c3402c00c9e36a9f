/* What an agent thread needs to know of a program's thread in order to take its stack. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* All zero at first. It may be read while its thread notes it again, and after that has ended. */
struct stack_owner {
    _Atomic uint32_t tid;
    _Atomic bool is_autograd; /* one of the threads on which PyTorch runs the backward pass */
    _Atomic uintptr_t handle; /* its pthread_t, by which its NVTX ranges are found */
    _Atomic uintptr_t stack_bottom, stack_top;
    _Atomic uintptr_t python_thread; /* its PyThreadState, or 0 */
};

/* Where a thread is blocked, and how long it had run by then. */
struct blocked_at {
    uintptr_t sp, pc;
    uint64_t cpu_ns;
};

/* Call on the thread itself, at its first launch. */
void stack_owner_note(struct stack_owner *owner);

/* Call on that thread now and then, since its Python thread state may come and go. */
void stack_owner_refresh(struct stack_owner *owner);

/* False if the thread is blocked in the kernel, or gone. True too if /proc cannot say. */
bool stack_owner_is_running(const struct stack_owner *owner);

/* Whether the thread had a Python thread state when it was last noted. */
bool stack_owner_has_python(const struct stack_owner *owner);

bool stack_owner_is_alive(const struct stack_owner *owner);

/* The id of the thread with this pthread_t, which may have ended; or 0. */
uint32_t stack_owner_tid_of(uintptr_t handle);

/* As `top` shows it. It may be empty. */
void stack_owner_read_name(const struct stack_owner *owner, char *name, size_t size);

/* The processor time that the thread has had, or 0 if it is gone. */
uint64_t stack_owner_cpu_ns(const struct stack_owner *owner);

/* False if the thread is running or gone, or if /proc cannot say. */
bool stack_owner_is_blocked_at(const struct stack_owner *owner, struct blocked_at *place);
