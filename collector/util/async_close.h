/*
 * The kernel removes a uprobe when the last reference to its descriptor is dropped. Perf events
 * take some 50 ms each, one after another. On Linux 6.18, if the thread that drops it is killed
 * meanwhile, as all are when their process exits, the probe stays in the program for good, with its
 * semaphore up. Only a process that is already exiting cannot be killed.
 */
#pragma once

#include "collector/util/helper.h"

/*
 * Gives `holder` a copy of a descriptor that the caller is about to close. The first call starts
 * that helper. Once it is released, it exits, and the kernel removes the probes.
 */
void async_close_hold(struct helper *holder, int fd);

/* Releases the holder, and waits until its probes are gone. */
void async_close_finish(struct helper *holder);

/*
 * Moves a descriptor above all others and returns it. When a process is killed, the highest is
 * released first, so a successor can have this one without waiting for the uprobes.
 */
int release_first_at_death(int fd);
