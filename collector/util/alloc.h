/* Allocation that ends the collector if it fails. */
#pragma once

#include <stdio.h>

#include "common/base.h"

_Noreturn void out_of_memory(void);

__attribute__((returns_nonnull)) void *allocate(size_t count, size_t size); /* zeroed */
__attribute__((returns_nonnull)) void *reallocate(void *memory, size_t count, size_t size);
PRINTF_LIKE(1) __attribute__((returns_nonnull)) char *format_text(const char *format, ...);

/* A stream into memory. After close_text, `*text` is what was written, which the caller frees. */
__attribute__((returns_nonnull)) FILE *open_text(char **text, size_t *size);
void close_text(FILE *stream);
