/*
 * The kernel takes some 50 ms to remove each uprobe, one after another, and charges that to whoever
 * drops the last reference to its descriptor.
 */
#pragma once

/* Calls `work`. The last reference to whatever that closes is dropped by another thread. */
void close_in_background(void (*work)(void *context), void *context);

/*
 * Moves a descriptor above all others and returns it. When a process is killed, the highest is
 * released first, so a successor can have this one without waiting for the uprobes.
 */
int release_first_at_death(int fd);
