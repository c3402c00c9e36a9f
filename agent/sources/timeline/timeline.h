/*
 * The source of timelines: while a collector asks for one, everything is traced and sent. Kernel
 * samples go on beside it, for other collectors.
 */
#pragma once

#include "agent/sources/source.h"

extern const struct source_type timeline_source;
