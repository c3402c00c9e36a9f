/*
 * Timeline capture: while a collector asks for it, everything is traced and sent. Sampling goes on
 * beside it, for other collectors. Worker only.
 */
#pragma once

#include <stdbool.h>

/* Starts or ends it. Repeating does nothing. */
int timeline_set(bool on);

/* Whether the last attempt to start it found the program inside a copy or a capture. */
bool timeline_is_blocked(void);
