/*
 * What happens round a wrapped call, on the program's threads.
 *
 * No entry point takes more than 16 words of parameters, so one function serves all: it passes on
 * 16, whatever the caller gave, and the driver ignores the rest.
 */
#pragma once

#include "agent/base/threads.h"
#include "agent/front/entries.h"

#define CALL_PARAMETERS                                                                            \
    uintptr_t a0, uintptr_t a1, uintptr_t a2, uintptr_t a3, uintptr_t a4, uintptr_t a5,            \
        uintptr_t a6, uintptr_t a7, uintptr_t a8, uintptr_t a9, uintptr_t a10, uintptr_t a11,      \
        uintptr_t a12, uintptr_t a13, uintptr_t a14, uintptr_t a15
#define CALL_ARGUMENTS a0, a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15

/* A tail call may store its arguments in the caller's frame, which need not have room for 16. */
static inline int not_a_tail_call(int result)
{
    __asm__ volatile("" : "+r"(result));
    return result;
}

/* For any call that launch_path.c does not deal with by itself. */
int wrap_fully(CALL_PARAMETERS, const struct entry *entry);
void *wrap_dlsym(void *handle, const char *name);

/* For a thread that ends, perhaps cancelled inside a call. */
void wrappers_release_thread(void *unused, struct thread *thread);
