/*
 * When PC sampling is on. It uses CUPTI's continuous mode, in which kernels overlap as usual.
 *
 * While it is enabled CUPTI refuses to turn kernel tracing on, so a PC window is also one long
 * trace window. That, and opening and closing it, are what cost, and the budget sets its length.
 */
#pragma once

#include <stdbool.h>

/* Worker only. Call it if CUPTI starts with the program, since it names only code it saw load. */
int pc_sampling_prepare(void);

/*
 * Until the first collector comes, sampling is enabled but idle, for CUPTI to learn the code. That
 * rules tracing out, so call this before starting it, at each tick until it returns true.
 */
bool pc_sampling_make_way(void);

/* Call at each tick in every state. Opens or closes the window, and sends its samples. */
void pc_sampling_tend(void);

/* Sends what is left, at exit. */
void pc_sampling_finish(void);

bool pc_sampling_is_on(void);

/* In callbacks, on the program's threads. */
void pc_sampling_add_context(void *context);
void pc_sampling_remove_context(void *context);
