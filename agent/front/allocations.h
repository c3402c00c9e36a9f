/* Turns the driver's calls for GPU memory into struct memory_call. On the program's threads. */
#pragma once

#include "agent/base/threads.h"

/* A number for the driver's function of this name, or 0 if it does nothing to memory. */
uint8_t allocation_function_of(const char *name);

/*
 * Both take the call's first five parameters. What frees is reported before the call, since another
 * thread may be given the same address before it returns.
 */
void allocation_begin(struct thread *thread, uint8_t function, const uintptr_t *parameters);
void allocation_end(struct thread *thread, uint8_t function, const uintptr_t *parameters,
                    int result);
