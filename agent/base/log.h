/* The agent's only output: lines on standard error. Any thread may call; errno is kept. */
#pragma once

#include "common/base.h"

/* Something that the user should know. Only the first few are printed. */
PRINTF_LIKE(1) void log_warning(const char *format, ...);

/* Printed only under PARCAGPU_DEBUG. */
PRINTF_LIKE(1) void log_debug(const char *format, ...);

void log_enable_debug(void);
