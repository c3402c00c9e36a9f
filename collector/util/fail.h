/* Messages on standard error, and allocation that ends the collector if it fails. */
#pragma once

#include <stdio.h>

#include "common/base.h"

enum {
    EXIT_USAGE = 2
};

/* Both print "gputap: " and the text, with anything that a terminal would act on escaped. */
PRINTF_LIKE(1) void say(const char *format, ...);

/* Returns `error`, a negative errno value, so that a caller can report and return at once. */
PRINTF_LIKE(2) int fail(int error, const char *format, ...);

__attribute__((returns_nonnull)) void *allocate(size_t count, size_t size); /* zeroed */
__attribute__((returns_nonnull)) void *reallocate(void *memory, size_t count, size_t size);
PRINTF_LIKE(1) __attribute__((returns_nonnull)) char *format_text(const char *format, ...);

/* A stream into memory. After close_text, `*text` is what was written, which the caller frees. */
__attribute__((returns_nonnull)) FILE *open_text(char **text, size_t *size);
void close_text(FILE *stream);
