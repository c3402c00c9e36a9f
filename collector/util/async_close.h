/*
 * The kernel removes a uprobe when the last reference to its descriptor is dropped, which takes
 * some 50 ms for each, one after another. On Linux 6.18, if the thread that drops it is killed
 * meanwhile, as all are when their process exits, the probe stays in the program for good, with its
 * semaphore up. Only a process that is already exiting cannot be killed.
 */
#pragma once

#include <stdbool.h>

/*
 * Calls `work` in this process. A forked child holds the probes that `work` closes, and the
 * kernel removes them when that child exits.
 */
void async_close(void (*work)(void *context), void *context);

/* Reaps async_close's children that have finished, or waits for all. */
void async_close_reap(bool waits);

/*
 * Moves a descriptor above all others and returns it. When a process is killed, the highest is
 * released first, so a successor can have this one without waiting for the uprobes.
 */
int release_first_at_death(int fd);
