/*
 * Wrappers for the functions that launch kernels, on the program's threads. A launch that the
 * thread's shortcut covers is counted there, and any other goes on to wrappers.c.
 */
#pragma once

#include "agent/front/entries.h"

extern const struct own_wrappers launch_wrappers;
