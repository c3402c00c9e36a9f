/*
 * What happens round a wrapped call, on the program's threads. The stubs jump here.
 *
 * No entry point takes more than 16 words of parameters, so one function serves all: it passes on
 * 16, whatever the caller gave, and the driver ignores the rest.
 */
#pragma once

#include "agent/base/threads.h"

#define CALL_PARAMETERS                                                                            \
    uintptr_t a0, uintptr_t a1, uintptr_t a2, uintptr_t a3, uintptr_t a4, uintptr_t a5,            \
        uintptr_t a6, uintptr_t a7, uintptr_t a8, uintptr_t a9, uintptr_t a10, uintptr_t a11,      \
        uintptr_t a12, uintptr_t a13, uintptr_t a14, uintptr_t a15

/* The bits of `stub` are the entry's number. */
int wrap_call(CALL_PARAMETERS, double stub);
void *wrap_dlsym(void *handle, const char *name);

/* For a thread that ends, perhaps cancelled inside a call. */
void wrappers_release_thread(void *unused, struct thread *thread);
