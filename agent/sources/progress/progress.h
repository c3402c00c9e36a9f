/*
 * Notices a pause (see <gputap/pauses.h>), and says whether the GPU is stuck, at which launch, and
 * where the host's threads are. While the program makes progress it asks the driver nothing.
 */
#pragma once

#include "agent/sources/source.h"

extern const struct source_type progress_source;
