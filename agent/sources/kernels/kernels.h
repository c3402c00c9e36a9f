/*
 * The source of kernel samples, which runs whenever anybody collects. It sends every site's launch
 * count, picks some launches, takes their stacks and sends their kernels: CUPTI's records while it
 * is in the process, and otherwise what events and earlier visits say.
 */
#pragma once

#include "agent/sources/source.h"

extern const struct source_type kernels_source;
