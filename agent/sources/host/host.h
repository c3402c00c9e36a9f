/*
 * The source of host samples. At random moments the worker asks whether the GPU is idle and, if it
 * is, takes the stack of the thread that should be feeding it. That thread is not interrupted.
 */
#pragma once

#include "agent/sources/source.h"

extern const struct source_type host_source;
