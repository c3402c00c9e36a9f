/*
 * Timeline capture: while a collector asks for it, everything is traced and sent. Sampling goes on
 * beside it, for other collectors. Worker only.
 */
#pragma once

#include <stdbool.h>

/* Starts or ends it. Repeating does nothing. */
int timeline_set(bool on);
