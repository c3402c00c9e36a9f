/*
 * Wrappers for the functions that launch kernels, on the program's threads. A launch that the
 * thread's shortcut covers is counted there, and any other goes on to wrappers.c.
 */
#pragma once

struct entry;

/*
 * Gives a new entry a wrapper and returns its number, from 1; or 0 if the entry launches no kernel
 * or none is free. One thread at a time.
 */
unsigned launch_path_take(const struct entry *entry);

const void *launch_path_wrapper(unsigned number);

/* The driver's function that the wrapper at this address calls, or NULL if there is none. */
const void *launch_path_unwrap(const void *address);
