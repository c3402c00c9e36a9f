/* The findings about GPU memory: an allocation that failed, and steady growth before that. */
#pragma once

#include "collector/advice/findings.h"

void memory_find(struct findings *findings, const struct profile *profile);
