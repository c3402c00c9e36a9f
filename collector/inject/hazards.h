/*
 * Whether a stopped thread may call pthread_create, which is all that it is borrowed for. That
 * allocates, and takes locks of the C library and of the loader, but none of stdio's.
 */
#pragma once

#include "collector/inject/borrow.h"

/* NULL if it may; otherwise words that follow "the thread". */
const char *find_hazard(const struct borrowed *thread);

/* Whether the dynamic loader is free, or has moved on since `*last_look`, which starts as 0. */
bool dynamic_loader_is_alive(const struct subject *subject, uint64_t *last_look);
