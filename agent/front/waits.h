/*
 * Notes in a thread's history which launches a synchronization has waited for, and so which have
 * finished. On the program's threads.
 */
#pragma once

#include "agent/base/threads.h"

/* Before the call. */
void wait_begin(const struct thread *thread, struct launch_counts *counts);

/* After it has succeeded. `stream` is NULL for the whole context. */
void wait_end(struct thread *thread, const struct launch_counts *counts, void *stream);
