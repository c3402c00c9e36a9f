/* The source of steps: finds the program's loop, times its steps, and takes a census of one. */
#pragma once

#include "agent/sources/source.h"

extern const struct source_type steps_source;
