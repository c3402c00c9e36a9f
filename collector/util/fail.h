/* Messages on standard error. */
#pragma once

#include "common/base.h"

enum {
    EXIT_USAGE = 2
};

/* Both print "gputap: " and the text, with anything that a terminal would act on escaped. */
PRINTF_LIKE(1) void say(const char *format, ...);

/* Returns `error`, a negative errno value, so that a caller can report and return at once. */
PRINTF_LIKE(2) int fail(int error, const char *format, ...);
