/*
 * The source of PC samples.
 *
 * While PC sampling is enabled CUPTI refuses to turn kernel tracing on, so sampling runs inside a
 * long trace window: a PC window. That window, and opening and closing it, are what cost, and the
 * overhead budget sets its length.
 */
#pragma once

#include "agent/sources/source.h"

extern const struct source_type pc_source;
