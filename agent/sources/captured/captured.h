/*
 * The source of captured stacks: where each kernel of a graph was launched while the graph was
 * being captured. With GPUTAP_CAPTURES=always it watches captures even while nobody collects.
 */
#pragma once

#include "agent/sources/source.h"

extern const struct source_type captured_source;
