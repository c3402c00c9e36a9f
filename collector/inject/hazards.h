/*
 * Whether a stopped thread may call pthread_create, which is all that it is borrowed for. That
 * allocates, and takes locks of the C library and of the loader, but none of stdio's.
 */
#pragma once

#include "collector/inject/borrow.h"

/* NULL if it may; otherwise words that follow "the thread". */
const char *find_hazard(const struct borrowed *thread);

/* Whether a thread holds a lock of the dynamic loader. An `inner_tid` of 0 stands for any. */
bool holds_loader_lock(const struct subject *subject, pid_t inner_tid);
