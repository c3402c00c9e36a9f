/*
 * Two leaks in CUPTI. Both need a graph with a copy or memset node that was made after CUPTI
 * started.
 *
 * - From 12.9 it leaks at each traced replay of such a node, unless it traces transfers too.
 * - From 13.0 it leaks at each eager launch, traced or not, of the thread that made the graph. No
 *   documented call stops that, so the agent can only say so.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct cupti_copy;
struct thread;

/* On the thread that has made a node. CUPTI does not tell its type. */
void leak_note_node(void);
void leak_note_transfer(const struct cupti_copy *record);

bool leak_needs_transfers(void);

/* Worker only. The first takes a thread's new eager launches, and warns once many have leaked. */
void leak_count(const struct thread *thread, uint64_t launches);
bool leak_is_likely(void);
