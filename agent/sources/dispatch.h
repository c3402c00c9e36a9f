/*
 * Passes what happens in the program on to the sources, and counts each launch by its site. This is
 * the launch path: a launch that no source picks takes no lock, allocates nothing and makes no
 * system call.
 */
#pragma once

#include "agent/sources/set.h"

struct cupti_listener dispatch_listener(struct source_set *set);
